// The tables that several stages have: tries and class maps.
#pragma once

#include "compiler/tokenizer/unicode.h"
#include "runtime/embedded/text/format.h"

typedef struct {
  const char *text;
  size_t size;
  uint32_t id;
  uint8_t options;
} TrieKey;

typedef LIST(TrieKey) TrieKeys;

// Sorts the keys, and returns the nodes that it wrote. Of keys that are alike, the lowest id counts.
const TextTrieNode *tokenizer_write_trie(Arena *arena, TrieKeys keys, Bytes *body);

// A character's class is the index of the last set that has it, or else 0.
void tokenizer_write_classes(Arena *arena, const CharSet *sets, size_t count, Bytes *body);
