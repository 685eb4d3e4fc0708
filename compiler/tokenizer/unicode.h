// Sets of characters, and the Unicode properties that tokenizers use. Nothing here depends on the host.
#pragma once

#include "compiler/base/arena.h"

#include <stdbool.h>

enum { UNICODE_END = 0x110000 };

typedef struct {
  uint32_t begin, end; // `end` is not included
} CharRange;

// Ranges in any order; they may overlap.
typedef LIST(CharRange) CharSet;

// Each is exactly what the `tokenizers` library means by it.
typedef enum {
  UNICODE_SPACE = 0x20,   // \s, and what added tokens strip
  UNICODE_NUMERIC = 0x40, // what the Digits pre-tokenizer isolates
  UNICODE_WORD = 0x80,    // what a single-word added token may not touch
} UnicodeFlag;

CharSet unicode_flagged(Arena *arena, UnicodeFlag flag);

// A general category such as "Lu", or a group of them such as "L". An unknown name gives an empty set.
CharSet unicode_category(Arena *arena, const char *name);

void unicode_set_add(Arena *arena, CharSet *set, uint32_t begin, uint32_t end);
CharSet unicode_set_complement(Arena *arena, CharSet set);
bool unicode_set_contains(CharSet set, uint32_t code);

// Characters sorted into classes, so that each of several sets holds all of a class or none of it.
typedef struct {
  LIST(uint32_t) runs;     // a class map, as runtime/embedded/text/format.h defines it
  LIST(uint32_t) examples; // a member of each class
} CharClasses;

// Fails if a class map cannot hold that many classes.
bool unicode_partition(Arena *arena, const CharSet *sets, size_t set_count, CharClasses *classes);

// Reads one character of well-formed UTF-8, such as Jansson's strings, and moves past it.
uint32_t unicode_read(const char **text);
