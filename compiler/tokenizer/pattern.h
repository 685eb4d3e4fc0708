// Split patterns: a regular expression -> a tree -> a deterministic automaton that the runtime walks.
// The syntax and meaning are Oniguruma's, as in the `tokenizers` library; other syntax is refused by name.
#pragma once

#include "compiler/base/error.h"
#include "compiler/tokenizer/unicode.h"

#define PATTERN_UNBOUNDED UINT32_MAX

typedef enum {
  PATTERN_CHARACTER,  // one character of `set`
  PATTERN_BEFORE,     // nothing, if the next character is in `set`
  PATTERN_NOT_BEFORE, // nothing, unless it is
  PATTERN_SEQUENCE,   // each of `parts` in turn
  PATTERN_CHOICE,     // the first of `parts` that leads to a match
  PATTERN_REPEAT,     // its one part, from `least` to `most` times, as often as possible
} PatternKind;

typedef struct Pattern {
  PatternKind kind;
  CharSet set;
  LIST(const struct Pattern *) parts;
  uint32_t least, most;
} Pattern;

// Both take well-formed UTF-8.
const Pattern *pattern_parse(Arena *arena, const char *regex, Error *error);
const Pattern *pattern_literal(Arena *arena, const char *text);

// Whether a match may have no characters.
bool pattern_can_be_empty(const Pattern *pattern);

// The tables of a split stage; see runtime/embedded/text/format.h.
typedef struct {
  CharClasses classes;
  uint32_t columns;
  LIST(uint16_t) transitions;
} PatternAutomaton;

bool pattern_compile(Arena *arena, const Pattern *pattern, PatternAutomaton *automaton, Error *error);
