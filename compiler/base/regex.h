// Perl-compatible regular expressions on UTF-8, through PCRE2.
#pragma once

#include "compiler/base/arena.h"
#include "compiler/base/error.h"

typedef struct Regex Regex;

// It lives in the arena. A dot matches a line end too. A search gives up once it has taken `step_limit` steps
// from one place in the text.
Regex *regex_compile(Arena *arena, const char *pattern, uint32_t step_limit, Error *error);

// Looks for a match from byte `*offset` on, and moves that to the match's end. Fails if it gives up.
bool regex_search(Regex *regex, const char *text, size_t *offset, bool *found, Error *error);

// What a named group captured in the last match, or "".
const char *regex_group(const Regex *regex, const char *name);
