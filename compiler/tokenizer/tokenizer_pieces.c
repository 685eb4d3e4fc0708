// The WordPiece and Unigram models, whose vocabularies become tries.
#include "compiler/tokenizer/tables.h"
#include "compiler/tokenizer/tokenizer_builder.h"
#include "runtime/embedded/text/encoder.h"

#include <string.h>

enum { MAX_PIECE_SIZE = 1024 }; // the encoder may try that many bytes at each place in a word

static const TextTrieNode *write_pieces(TokenizerBuilder *builder, json_t *vocab, Bytes *body) {
  TrieKeys keys = {0};
  const char *spelling;
  json_t *id;
  json_object_foreach (vocab, spelling, id) {
    TrieKey key = {spelling, strlen(spelling), (uint32_t)json_integer_value(id)};
    if (key.size > MAX_PIECE_SIZE) {
      fail(builder->error, "token %u is over the limit of %d bytes", key.id, MAX_PIECE_SIZE);
      return NULL;
    }
    PUSH(builder->arena, keys, key);
  }
  return tokenizer_write_trie(builder->arena, keys, body);
}

bool tokenizer_read_word_pieces(TokenizerBuilder *builder, json_t *model) {
  json_t *vocab = json_object_get(model, "vocab");
  const char *unknown = json_string_value(json_object_get(model, "unk_token"));
  const char *prefix = json_string_value(json_object_get(model, "continuing_subword_prefix"));
  if (!unknown || !json_object_get(vocab, unknown))
    return fail(builder->error, "unk_token is not in the vocab");
  Bytes body = {0};
  const TextTrieNode *nodes = write_pieces(builder, vocab, &body), *inner = nodes;
  if (!nodes) return false;
  for (const char *at = prefix ? prefix : "##"; inner && *at; at++)
    inner = text_trie_child(nodes, inner, (uint8_t)*at);
  if (!inner) // any leaf will do, since nothing is under it
    for (inner = nodes; inner->child_count;) inner = nodes + inner->first_child;
  const json_t *longest = json_object_get(model, "max_input_chars_per_word");
  tokenizer_write_word(builder->arena, &body, (uint32_t)json_integer_value(json_object_get(vocab, unknown)));
  tokenizer_write_word(builder->arena, &body, (uint32_t)(inner - nodes));
  tokenizer_write_word(builder->arena, &body, longest ? (uint32_t)json_integer_value(longest) : 100);
  tokenizer_write_stage(builder, PHASE_MODEL, TEXT_STAGE_WORD_PIECES, body);
  return true;
}

json_t *tokenizer_unigram_ids(json_t *model) {
  json_t *ids = json_object(), *entry;
  size_t id;
  json_array_foreach (json_object_get(model, "vocab"), id, entry) {
    const json_t *text = json_array_get(entry, 0);
    if (json_is_string(text) && strlen(json_string_value(text)) == json_string_length(text))
      json_object_set_new(ids, json_string_value(text), json_integer((json_int_t)id));
  }
  return ids;
}

bool tokenizer_read_unigram(TokenizerBuilder *builder, json_t *model, json_t *ids) {
  enum { UNKNOWN_PENALTY = 10 }; // under the worst piece
  if (json_is_true(json_object_get(model, "byte_fallback")))
    return fail(builder->error, "byte_fallback is not supported in Unigram");
  const json_t *unknown = json_object_get(model, "unk_id"), *vocab = json_object_get(model, "vocab");
  size_t count = builder->tokens.count;
  if (!json_is_integer(unknown) || (uint64_t)json_integer_value(unknown) >= count)
    return fail(builder->error, "unk_id is not in the vocab");
  float *scores = NEW(builder->arena, float, count + 1), least = 0;
  for (size_t id = 0; id < count; id++) {
    scores[id] = (float)json_number_value(json_array_get(json_array_get(vocab, id), 1));
    if (scores[id] < least) least = scores[id];
  }
  scores[count] = least - UNKNOWN_PENALTY;
  Bytes body = {0};
  if (!write_pieces(builder, ids, &body)) return false;
  tokenizer_write_word(builder->arena, &body, (uint32_t)json_integer_value(unknown));
  tokenizer_write_array(builder->arena, &body, scores, count + 1, sizeof *scores);
  tokenizer_write_stage(builder, PHASE_MODEL, TEXT_STAGE_UNIGRAM, body);
  return true;
}
