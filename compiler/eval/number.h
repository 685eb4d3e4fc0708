// Numbers as people and models write them: -$1,234.50, .5, 2e-3 or 3/4.
//
// Each function gives a number in one spelling for each value, so that numbers of any length compare exactly
// with strcmp; or NULL if there is none.
#pragma once

#include "compiler/base/arena.h"

// The text must be the number and nothing else.
const char *number_parse(Arena *arena, const char *text);

const char *number_last(Arena *arena, const char *text);

// The last one that directly follows a match of the regular expression `marker`.
const char *number_last_after(Arena *arena, const char *text, const char *marker);
