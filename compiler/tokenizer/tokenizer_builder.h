// What the parts of the tokenizer compiler share. Each reads a part of tokenizer.json and adds its stages.
#pragma once

#include "compiler/tokenizer/tokenizer.h"
#include "runtime/embedded/text/tokenizer.h"

// The order in which stages run.
typedef enum {
  PHASE_ADDED,
  PHASE_NORMALIZER,
  PHASE_NORMALIZED_ADDED,
  PHASE_PRE_TOKENIZER,
  PHASE_MODEL,
  PHASE_COUNT,
} TokenizerPhase;

// How a vocabulary that is not byte-level spells its tokens.
typedef struct {
  const char *space; // what stands for one, or NULL
  const char *inner; // what WordPiece puts before a piece that starts no word, or NULL
  bool has_bytes;    // <0x0A> stands for that byte
  bool is_fused;     // the steps so far have joined the tokens into one text
  bool strips_space; // from the start of a text
} TokenizerDecoder;

typedef struct {
  Arena *arena;
  Error *error;
  bool is_byte_level;
  bool splits_special; // special tokens are not looked for in text
  TokenizerDecoder decoder;
  TextTokenizer normalizer; // its ids are the bytes of the normalized text
  LIST(Token) tokens;       // by id
  Bytes stages[PHASE_COUNT];
  uint32_t stage_count;
} TokenizerBuilder;

// In the order in which they must be called. `vocab` maps each of the model's tokens to its id.
bool tokenizer_read_pre_tokenizer(TokenizerBuilder *builder, json_t *pre_tokenizer);
bool tokenizer_read_decoder(TokenizerBuilder *builder, json_t *decoder, json_t *model);
bool tokenizer_read_normalizer(TokenizerBuilder *builder, json_t *normalizer);
bool tokenizer_read_vocab(TokenizerBuilder *builder, json_t *vocab);
bool tokenizer_read_added_tokens(TokenizerBuilder *builder, json_t *added_tokens, json_t *vocab);
bool tokenizer_read_pairs(TokenizerBuilder *builder, json_t *model);
bool tokenizer_read_word_pieces(TokenizerBuilder *builder, json_t *model);          // or this
bool tokenizer_read_unigram(TokenizerBuilder *builder, json_t *model, json_t *ids); // or this
bool tokenizer_read_post_processor(TokenizerBuilder *builder, json_t *processor, Tokenizer *tokenizer);
bool tokenizer_write_section(const TokenizerBuilder *builder, Bytes *section);

// Unigram's list of pieces, as a new mapping like the other models' `vocab`.
json_t *tokenizer_unigram_ids(json_t *model);

// Replaces a text with what the normalizer makes of it, followed by a NUL.
bool tokenizer_normalize(TokenizerBuilder *builder, const char **text, size_t *size);

// Sets `bytes` to what a token of the vocabulary decodes to. Returns false for one that is outside the
// alphabet of a byte-level vocabulary, which stands for itself and which BPE can never produce.
bool tokenizer_decode(const TokenizerBuilder *builder, const char *spelling, Bytes *bytes);

// A stage that splits before each `mark`, or with `by_run`, before each run of them.
bool tokenizer_split_before(TokenizerBuilder *builder, const char *mark, bool by_run);
bool tokenizer_add_prefix(TokenizerBuilder *builder, TokenizerPhase phase, const json_t *text,
                          uint32_t rules);
bool tokenizer_add_replace(TokenizerBuilder *builder, TokenizerPhase phase, const json_t *from,
                           const json_t *to);

// Whether a Metaspace pre-tokenizer or decoder has this prepend_scheme.
bool tokenizer_scheme_is(json_t *metaspace, const char *scheme);

// Gives a free id its token.
bool tokenizer_define(TokenizerBuilder *builder, int64_t id, const char *text, size_t size);

// The order of memcmp, with a prefix before what it begins.
int tokenizer_compare_text(const char *a, size_t a_size, const char *b, size_t b_size);

// The "type" of a component, and whether it is the given one.
const char *tokenizer_type(json_t *component);
bool tokenizer_type_is(json_t *component, const char *type);

void tokenizer_write_word(Arena *arena, Bytes *bytes, uint32_t word);
void tokenizer_write_array(Arena *arena, Bytes *bytes, const void *items, size_t count, size_t item_size);
void tokenizer_write_stage(TokenizerBuilder *builder, TokenizerPhase phase, TextStageType type, Bytes body);
