// Text to token ids and back, driven by a pack's tokenizer section.
#pragma once

#include "ingot.h"
#include "runtime/embedded/text/stages.h"

#include <stdbool.h>

// A checked view of a section. It owns nothing and never changes, so threads may share it.
typedef struct {
  uint32_t token_count; // the highest id plus one

  // The rest is private to this folder.
  const uint8_t *token_flags;
  const uint32_t *token_offsets;
  const char *token_bytes;
  TextStage stages[TEXT_MAX_STAGES];
} TextTokenizer;

// The bytes of a text from `begin` up to, and not including, `end`.
typedef struct {
  size_t begin, end;
} TextRange;

// A growing list of ids. Zero-initialize to start, and pass `ids` to ingot_release at the end.
typedef struct {
  uint32_t *ids;
  size_t count, capacity;
} TextTokens;

// Checks an untrusted section, which must be aligned to 4 bytes and outlive the tokenizer.
ingot_status text_open(TextTokenizer *tokenizer, const void *section, size_t size, ingot_error *error);

// Appends the ids of `text`, which may hold any bytes, to `tokens`; on failure it appends none.
// No added token but a word matches where it would overlap one of the `plain` ranges, which must be in order
// and disjoint, and no merge makes a special token there. Words and merges still run across their edges.
ingot_status text_encode(const TextTokenizer *tokenizer, const ingot_allocator *allocator, const char *text,
                         size_t size, const TextRange *plain, size_t plain_count, TextTokens *tokens,
                         ingot_error *error);

// The bytes that a token decodes to, which need not be whole characters and have no NUL after them.
// An id with no token has a size of 0.
const char *text_token_bytes(const TextTokenizer *tokenizer, uint32_t id, size_t *size);

// These accept any id.
bool text_has_token(const TextTokenizer *tokenizer, uint32_t id);
bool text_is_special(const TextTokenizer *tokenizer, uint32_t id);
bool text_is_control(const TextTokenizer *tokenizer, uint32_t id); // special, or added
bool text_is_padded(const TextTokenizer *tokenizer, uint32_t id);  // see TEXT_TOKEN_PADDED
bool text_is_word(const TextTokenizer *tokenizer, uint32_t id);    // see TEXT_TOKEN_WORD
