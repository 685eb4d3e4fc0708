// JSON numbers.
#pragma once

#include "runtime/embedded/chat/grammar/rules.h"

#define LARGEST_EXACT 9007199254740991.0 // up to here, every reader of JSON holds integers exactly

// A number from `low` to `high`, either of which may be infinite.
Part number_between(Grammar *grammar, double low, double high, bool is_integer, Part next);

// Digits with a sign and a point that spell a multiple of `step`, for narrowing number_between. PART_NEVER if
// that would take too many states.
Part number_multiple(Grammar *grammar, double step, Part next);
