// The characters of JSON strings.
#pragma once

#include "runtime/embedded/chat/grammar/rules.h"

// One character of the set. It is escaped only if JSON demands that, and then in the shortest way.
Part string_character(Grammar *grammar, const CharacterSet *set, Part next);

// One character, spelt in any way.
Part string_any_character(Grammar *grammar, Part next);
