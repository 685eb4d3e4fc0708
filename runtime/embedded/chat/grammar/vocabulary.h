// The tokens that can be text, split so that the inside of a string needs no walk over most of them.
#pragma once

#include "runtime/embedded/chat/grammar/grammar.h"

enum { MAX_TOKEN_BYTES = 255, MAX_PLAIN_LENGTH = 32 };

// A *plain* token is up to MAX_PLAIN_LENGTH whole characters, none of which could end a string or a tag.
static inline bool is_plain_character(uint32_t code) {
  return code >= ' ' && code != '"' && code != '\\' && code != '>';
}

// A node's descendants follow it. Tokens with the same bytes are siblings.
typedef struct {
  uint32_t token; // that ends here, or NO_TOKEN
  uint32_t byte : 8, descendants : 24;
} TrieNode;

#define NO_TOKEN UINT32_MAX

typedef struct {
  TrieNode *nodes;
  uint32_t count;
} Trie;

struct Vocabulary {
  const ingot_pack *pack;
  const ingot_pack_info *info;
  uint32_t mask_words;
  uint32_t *masks;  // the plain tokens; then for each length up to MAX_PLAIN_LENGTH, the tokens no longer
  uint32_t longest; // in characters
  Trie plain, others;
  bool has_byte[256]; // as a token of its own
};

bool vocabulary_is_stop(const Vocabulary *vocabulary, uint32_t token);

// The token's bytes, or NULL if it is in neither trie.
const char *vocabulary_text(const Vocabulary *vocabulary, uint32_t token, size_t *size);

static inline uint32_t *plain_tokens(const Vocabulary *vocabulary) { return vocabulary->masks; }

// Those that touch at most `length` characters; past MAX_PLAIN_LENGTH, only some of them.
static inline uint32_t *short_tokens(const Vocabulary *vocabulary, uint32_t length) {
  return vocabulary->masks + (length < MAX_PLAIN_LENGTH ? length : MAX_PLAIN_LENGTH) * vocabulary->mask_words;
}

static inline void allow_token(uint32_t *mask, uint32_t token) { mask[token / 32] |= 1U << token % 32; }
