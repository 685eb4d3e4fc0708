// Post-processors: the tokens that go around a text, or around a pair of texts.
#include "compiler/tokenizer/tokenizer_builder.h"

static bool add_id(TokenizerBuilder *builder, const char *name, const json_t *value, TokenIds *ids) {
  uint64_t id = (uint64_t)json_integer_value(value);
  if (!json_is_integer(value) || id >= builder->tokens.count || !builder->tokens.items[id].text)
    return fail(builder->error, "\"%s\" has an id with no token", name);
  PUSH(builder->arena, *ids, (uint32_t)id);
  return true;
}

static bool read_special_ids(TokenizerBuilder *builder, json_t *processor, json_t *item, TokenIds *ids) {
  const char *name = json_string_value(json_object_get(json_object_get(item, "SpecialToken"), "id"));
  if (!name) return fail(builder->error, "an item is neither a Sequence nor a SpecialToken");
  json_t *list = json_object_get(json_object_get(json_object_get(processor, "special_tokens"), name), "ids");
  if (!json_is_array(list)) return fail(builder->error, "\"%s\" is not among its special_tokens", name);
  for (size_t i = 0; i < json_array_size(list); i++)
    if (!add_id(builder, name, json_array_get(list, i), ids)) return false;
  return true;
}

static bool read_frame(TokenizerBuilder *builder, json_t *processor, const char *key, size_t wanted,
                       Frame *frame) {
  json_t *item;
  size_t texts = 0, i;
  json_array_foreach (json_object_get(processor, key), i, item) {
    const json_t *text = json_object_get(item, "Sequence");
    TokenIds *ids = !texts ? &frame->before : texts < wanted ? &frame->between : &frame->after;
    if (!text && !read_special_ids(builder, processor, item, ids)) return false;
    texts += text != NULL;
    if (text) frame->has_segments = json_integer_value(json_object_get(text, "type_id")) != 0;
  }
  frame->exists = texts == wanted;
  return true;
}

// Few models have a use for a pair, so a faulty template for one is only left out.
static bool read_template(TokenizerBuilder *builder, json_t *processor, Tokenizer *tokenizer) {
  if (tokenizer->single.before.count) return fail(builder->error, "a second one is not supported");
  tokenizer->pair = (Frame){0};
  read_frame(builder, processor, "pair", 2, &tokenizer->pair);
  return read_frame(builder, processor, "single", 1, &tokenizer->single) &&
         (tokenizer->single.exists || fail(builder->error, "it must hold the text exactly once"));
}

// RoBERTa's has two separators in a pair, and no segments.
static bool read_cls_and_sep(TokenizerBuilder *builder, json_t *processor, Tokenizer *tokenizer) {
  Frame frame = {true, .has_segments = tokenizer_type_is(processor, "BertProcessing")};
  if (!add_id(builder, "cls", json_array_get(json_object_get(processor, "cls"), 1), &frame.before) ||
      !add_id(builder, "sep", json_array_get(json_object_get(processor, "sep"), 1), &frame.after))
    return false;
  tokenizer->single = (Frame){true, frame.before, .after = frame.after};
  for (int i = frame.has_segments; i < 2; i++) PUSH(builder->arena, frame.between, frame.after.items[0]);
  tokenizer->pair = frame;
  return true;
}

bool tokenizer_read_post_processor(TokenizerBuilder *builder, json_t *processor, Tokenizer *tokenizer) {
  if (!processor || json_is_null(processor)) return true;
  if (tokenizer_type_is(processor, "ByteLevel")) return true; // it only adjusts offsets
  bool is_template = tokenizer_type_is(processor, "TemplateProcessing");
  if (is_template || tokenizer_type_is(processor, "BertProcessing") ||
      tokenizer_type_is(processor, "RobertaProcessing"))
    return (is_template ? read_template : read_cls_and_sep)(builder, processor, tokenizer) ||
           fail_within(builder->error, "the post-processor %s", tokenizer_type(processor));
  if (!tokenizer_type_is(processor, "Sequence"))
    return fail(builder->error, "the post-processor %s is not supported", tokenizer_type(processor));
  json_t *steps = json_object_get(processor, "processors");
  for (size_t i = 0; i < json_array_size(steps); i++)
    if (!tokenizer_read_post_processor(builder, json_array_get(steps, i), tokenizer)) return false;
  return true;
}
