// Regular expressions, as the insides of JSON strings.
#pragma once

#include "runtime/embedded/chat/grammar/rules.h"

// Any text in which the ECMA-262 pattern, which is UTF-8, finds a match. If it is not supported, `*problem`
// says why.
Part pattern_compile(Grammar *grammar, const char *pattern, size_t size, Part next, const char **problem);

// A pattern that only strings of this JSON Schema format match, or NULL.
const char *pattern_of_format(Value format);
