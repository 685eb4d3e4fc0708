// Checks that tokenizer.json describes BPE, and assembles the section from its parts.
#include "compiler/tokenizer/tokenizer_builder.h"

#include <string.h>

typedef LIST(uint32_t) Ids;

static bool check_model(json_t *model, Error *error) {
  if (!json_is_object(model)) return fail(error, "it has no model");
  // Old files leave the type out.
  bool is_bpe = json_object_get(model, "type") ? tokenizer_type_is(model, "BPE")
                                               : json_object_get(model, "merges") != NULL;
  if (!is_bpe) return fail(error, "the model %s is not supported, only BPE", tokenizer_type(model));
  if (json_number_value(json_object_get(model, "dropout")) != 0)
    return fail(error, "dropout is not supported");
  static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
  for (size_t i = 0; i < COUNT_OF(affixes); i++)
    if (json_string_length(json_object_get(model, affixes[i])))
      return fail(error, "%s is not supported", affixes[i]);
  return true;
}

static bool read_special_ids(TokenizerBuilder *builder, json_t *processor, json_t *item, Ids *ids) {
  const char *name = json_string_value(json_object_get(json_object_get(item, "SpecialToken"), "id"));
  if (!name) return fail(builder->error, "an item is neither a Sequence nor a SpecialToken");
  json_t *list = json_object_get(json_object_get(json_object_get(processor, "special_tokens"), name), "ids");
  if (!json_is_array(list)) return fail(builder->error, "\"%s\" is not among its special_tokens", name);
  for (size_t i = 0; i < json_array_size(list); i++) {
    json_t *value = json_array_get(list, i);
    uint64_t id = (uint64_t)json_integer_value(value);
    if (!json_is_integer(value) || id >= builder->tokens.count || !builder->tokens.items[id].text)
      return fail(builder->error, "\"%s\" has an id with no token", name);
    PUSH(builder->arena, *ids, (uint32_t)id);
  }
  return true;
}

static bool read_template(TokenizerBuilder *builder, json_t *processor, Ids *prefix) {
  if (prefix->count) return fail(builder->error, "a second one is not supported");
  json_t *items = json_object_get(processor, "single");
  size_t texts = 0;
  for (size_t i = 0; i < json_array_size(items); i++) {
    json_t *item = json_array_get(items, i);
    if (json_object_get(item, "Sequence"))
      texts++;
    else if (!texts && !read_special_ids(builder, processor, item, prefix))
      return false;
  }
  return texts == 1 || fail(builder->error, "it must hold the text exactly once");
}

static bool read_post_processor(TokenizerBuilder *builder, json_t *processor, Ids *prefix) {
  if (!processor || json_is_null(processor)) return true;
  if (tokenizer_type_is(processor, "ByteLevel")) return true; // it only adjusts offsets
  if (tokenizer_type_is(processor, "TemplateProcessing"))
    return read_template(builder, processor, prefix) ||
           fail_within(builder->error, "the post-processor TemplateProcessing");
  if (!tokenizer_type_is(processor, "Sequence"))
    return fail(builder->error, "the post-processor %s is not supported", tokenizer_type(processor));
  json_t *steps = json_object_get(processor, "processors");
  for (size_t i = 0; i < json_array_size(steps); i++)
    if (!read_post_processor(builder, json_array_get(steps, i), prefix)) return false;
  return true;
}

// `truncation` and `padding` are not read: they shape batches for training, and a prompt is never cut.
bool tokenizer_compile(Arena *arena, json_t *json, Tokenizer *tokenizer, Error *error) {
  TokenizerBuilder builder = {arena, error};
  builder.splits_special = json_is_true(json_object_get(json, "split_special_tokens"));
  Ids prefix = {0};
  Bytes section = {0};
  json_t *model = json_object_get(json, "model");
  json_t *vocab = json_object_get(model, "vocab");
  if (!check_model(model, error) ||
      !tokenizer_read_pre_tokenizer(&builder, json_object_get(json, "pre_tokenizer")) ||
      !tokenizer_read_decoder(&builder, json_object_get(json, "decoder"), model) ||
      !tokenizer_read_normalizer(&builder, json_object_get(json, "normalizer")) ||
      !tokenizer_read_vocab(&builder, vocab) ||
      !tokenizer_read_added_tokens(&builder, json_object_get(json, "added_tokens"), vocab) ||
      !tokenizer_read_pairs(&builder, model) ||
      !read_post_processor(&builder, json_object_get(json, "post_processor"), &prefix) ||
      !tokenizer_write_section(&builder, &section))
    return false;

  *tokenizer = (Tokenizer){
      .section = section,
      .tokens = builder.tokens.items,
      .token_count = (uint32_t)builder.tokens.count,
      .prefix_ids = prefix.items,
      .prefix_count = (uint32_t)prefix.count,
  };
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
