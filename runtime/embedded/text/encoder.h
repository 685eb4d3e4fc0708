// What the stages share while they encode a text. Each cuts a piece up and feeds the parts to the next.
// Their functions return false only when memory runs out.
#pragma once

#include "runtime/embedded/text/tokenizer.h"
#include "runtime/embedded/text/utf8.h"

typedef struct {
  const uint8_t *bytes;
  const uint8_t *plain; // whether each byte is, or comes from, plain text; NULL if none does
  size_t size;
  bool is_first; // it starts where the caller's text does
} TextPiece;

// A piece that a stage is writing anew.
typedef struct {
  uint8_t *bytes, *plain;
  size_t size;
} TextDraft;

typedef struct {
  const TextTokenizer *tokenizer;
  const ingot_allocator *allocator;
  TextTokens *tokens;
  struct {
    void *memory;
    size_t size;
  } scratch[TEXT_MAX_STAGES];
} TextEncoder;

// Runs `stage`, and those after it, on the bytes of `piece` from `begin` to `end`, if there are any.
bool text_feed(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece, size_t begin,
               size_t end);

bool text_emit(TextEncoder *encoder, uint32_t id);

// A stage's own working memory, or NULL. Its contents are undefined.
void *text_scratch(TextEncoder *encoder, const TextStage *stage, size_t count, size_t item_size);

// The offset of the piece's first plain byte from `at` on, or its size if there is none.
size_t text_next_plain(const TextPiece *piece, size_t at);

// Whether any byte from `begin` to `end` is plain.
bool text_is_plain(const TextPiece *piece, size_t begin, size_t end);

// Makes room in the stage's scratch for `capacity` bytes, after `reserved` that are the stage's to use.
// Returns the start of those, or NULL.
void *text_draft_begin(TextEncoder *encoder, const TextStage *stage, uint64_t reserved, uint64_t capacity,
                       TextDraft *draft);
void text_draft_add(TextDraft *draft, const uint8_t *bytes, size_t size, bool is_plain);

// Hands the draft to the next stage, in place of `piece`.
bool text_draft_feed(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece,
                     const TextDraft *draft);

// A byte that is not part of well-formed UTF-8 reads as this plus its value, and is written back as it was.
enum { TEXT_STRAY_BYTE = 0x110000 };

uint32_t text_read_character(const TextPiece *piece, size_t *at);
void text_write_character(TextDraft *draft, uint32_t code, bool is_plain);

// In a sorted table whose entries start with a code, the first that does not start with a lower one.
uint32_t text_search(const void *table, uint32_t count, size_t entry_size, uint32_t code);

unsigned text_class_of(const TextClassMap *map, uint32_t code);

// The class of the character at `*at`, and of the one before it. Both move `*at` across that character.
// A stray byte counts as one U+FFFD.
unsigned text_class_after(const TextClassMap *map, const TextPiece *piece, size_t *at);
unsigned text_class_before(const TextClassMap *map, const TextPiece *piece, size_t *at);

// NULL if there is none.
const TextTrieNode *text_trie_child(const TextTrieNode *nodes, const TextTrieNode *parent, uint8_t byte);

bool text_run_added_tokens(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece);
bool text_run_split(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece);
bool text_run_prefix(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece);
bool text_run_replace(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece);
bool text_run_compose(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece);
bool text_run_pairs(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece);
bool text_run_map(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece);
bool text_run_word_pieces(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece);
bool text_run_unigram(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece);
