// JSON numbers.
#pragma once

#include "runtime/embedded/chat/grammar/rules.h"

// A number from `low` to `high`, either of which may be infinite.
Part number_between(Grammar *grammar, double low, double high, bool is_integer, Part next);

// Like number_between, it keeps a bounded number to where doubles compare exactly.
bool number_is_between(double value, double low, double high);
