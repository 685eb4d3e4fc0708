// Checks that tokenizer.json describes a known model, and assembles the section from its parts.
#include "compiler/tokenizer/tokenizer_builder.h"

#include <string.h>

typedef enum { MODEL_BPE, MODEL_WORD_PIECE, MODEL_UNIGRAM, MODEL_OTHER } ModelKind;

// Old files leave the type out.
static ModelKind kind_of(json_t *model) {
  static const char *const TYPES[][2] = {
      {"BPE", "merges"}, {"WordPiece", "max_input_chars_per_word"}, {"Unigram", "unk_id"}};
  for (size_t kind = 0; kind < COUNT_OF(TYPES); kind++)
    if (json_object_get(model, "type") ? tokenizer_type_is(model, TYPES[kind][0])
                                       : json_object_get(model, TYPES[kind][1]) != NULL)
      return (ModelKind)kind;
  return MODEL_OTHER;
}

static bool check_model(json_t *model, Error *error) {
  if (!json_is_object(model)) return fail(error, "it has no model");
  if (kind_of(model) == MODEL_OTHER)
    return fail(error, "the model %s is not supported, only BPE, WordPiece and Unigram",
                tokenizer_type(model));
  if (kind_of(model) != MODEL_BPE) return true;
  if (json_number_value(json_object_get(model, "dropout")) != 0)
    return fail(error, "dropout is not supported");
  static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
  for (size_t i = 0; i < COUNT_OF(affixes); i++)
    if (json_string_length(json_object_get(model, affixes[i])))
      return fail(error, "%s is not supported", affixes[i]);
  return true;
}

static bool read_model(TokenizerBuilder *builder, json_t *model, json_t *vocab) {
  if (kind_of(model) == MODEL_BPE) return tokenizer_read_pairs(builder, model);
  if (builder->is_byte_level) return fail(builder->error, "ByteLevel is supported only with BPE");
  return kind_of(model) == MODEL_UNIGRAM ? tokenizer_read_unigram(builder, model, vocab)
                                         : tokenizer_read_word_pieces(builder, model);
}

// `truncation` and `padding` are not read: they shape batches for training, and a prompt is never cut.
bool tokenizer_compile(Arena *arena, json_t *json, Tokenizer *tokenizer, Error *error) {
  TokenizerBuilder builder = {arena, error};
  builder.splits_special = json_is_true(json_object_get(json, "split_special_tokens"));
  json_t *model = json_object_get(json, "model");
  json_t *vocab = kind_of(model) == MODEL_UNIGRAM ? tokenizer_unigram_ids(model)
                                                  : json_incref(json_object_get(model, "vocab"));
  Tokenizer made = {0};
  bool compiled = check_model(model, error) &&
                  tokenizer_read_pre_tokenizer(&builder, json_object_get(json, "pre_tokenizer")) &&
                  tokenizer_read_decoder(&builder, json_object_get(json, "decoder"), model) &&
                  tokenizer_read_normalizer(&builder, json_object_get(json, "normalizer")) &&
                  tokenizer_read_vocab(&builder, vocab) &&
                  tokenizer_read_added_tokens(&builder, json_object_get(json, "added_tokens"), vocab) &&
                  read_model(&builder, model, vocab) &&
                  tokenizer_read_post_processor(&builder, json_object_get(json, "post_processor"), &made) &&
                  tokenizer_write_section(&builder, &made.section);
  json_decref(vocab);
  if (!compiled) return false;
  made.tokens = builder.tokens.items;
  made.token_count = (uint32_t)builder.tokens.count;
  made.prefix_ids = made.single.before.items;
  made.prefix_count = (uint32_t)made.single.before.count;
  *tokenizer = made;
  return true;
}

bool tokenizer_compile_file(Arena *arena, const char *path, Tokenizer *tokenizer, Error *error) {
  json_error_t syntax;
  json_t *json = json_load_file(path, JSON_ALLOW_NUL, &syntax);
  if (!json && json_error_code(&syntax) == json_error_cannot_open_file) return fail(error, "%s", syntax.text);
  if (!json) return fail(error, "%s:%d: %s", path, syntax.line, syntax.text);
  bool compiled = tokenizer_compile(arena, json, tokenizer, error);
  json_decref(json);
  return compiled || fail_within(error, "%s", path);
}

const Token *tokenizer_token(const Tokenizer *tokenizer, int64_t id) {
  bool exists = id >= 0 && id < tokenizer->token_count && tokenizer->tokens[id].text;
  return exists ? &tokenizer->tokens[id] : NULL;
}

bool tokenizer_find(const Tokenizer *tokenizer, const char *text, uint32_t *id) {
  size_t size = strlen(text);
  bool found = false;
  for (uint32_t i = 0; i < tokenizer->token_count; i++) {
    const Token *token = &tokenizer->tokens[i];
    if (!token->text || token->size != size || memcmp(token->text, text, size) != 0) continue;
    if (!found || token->added) *id = i;
    found = true;
  }
  return found;
}
