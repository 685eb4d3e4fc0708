#include "compiler/tokenizer/tokenizer_builder.h"

#include <string.h>

enum { MAX_TOKENS = 1 << 22 }; // many times any real vocabulary, yet a stray id cannot exhaust memory

bool tokenizer_define(TokenizerBuilder *builder, int64_t id, const char *text, size_t size) {
  if (id < 0 || id >= MAX_TOKENS)
    return fail(builder->error, "its id must be an integer from 0 to %d", MAX_TOKENS - 1);
  while (builder->tokens.count <= (size_t)id) PUSH(builder->arena, builder->tokens, (Token){0});
  if (builder->tokens.items[id].text) return fail(builder->error, "another token has id %d", (int)id);
  char *copy = NEW(builder->arena, char, size + 1);
  memcpy(copy, text, size);
  builder->tokens.items[id] = (Token){copy, (uint32_t)size};
  return true;
}

int tokenizer_compare_text(const char *a, size_t a_size, const char *b, size_t b_size) {
  int order = memcmp(a, b, a_size < b_size ? a_size : b_size);
  return order ? order : (a_size > b_size) - (a_size < b_size);
}

const char *tokenizer_type(json_t *component) {
  const char *type = json_string_value(json_object_get(component, "type"));
  return type ? type : "(no type)";
}

bool tokenizer_type_is(json_t *component, const char *type) {
  return strcmp(tokenizer_type(component), type) == 0;
}

bool tokenizer_scheme_is(json_t *metaspace, const char *scheme) {
  const char *stated = json_string_value(json_object_get(metaspace, "prepend_scheme"));
  if (json_is_false(json_object_get(metaspace, "add_prefix_space"))) stated = "never"; // in older files
  return strcmp(stated ? stated : "always", scheme) == 0;
}

void tokenizer_write_word(Arena *arena, Bytes *bytes, uint32_t word) {
  bytes_append(arena, bytes, &word, sizeof word);
}

void tokenizer_write_array(Arena *arena, Bytes *bytes, const void *items, size_t count, size_t item_size) {
  tokenizer_write_word(arena, bytes, (uint32_t)count);
  bytes_append(arena, bytes, items, count * item_size);
  bytes_append(arena, bytes, NULL, (4 - bytes->count % 4) % 4);
}

void tokenizer_write_stage(TokenizerBuilder *builder, TokenizerPhase phase, TextStageType type, Bytes body) {
  tokenizer_write_word(builder->arena, &builder->stages[phase], type);
  tokenizer_write_array(builder->arena, &builder->stages[phase], body.items, body.count / 4, 4);
  builder->stage_count++;
}

bool tokenizer_write_section(const TokenizerBuilder *builder, Bytes *section) {
  if (builder->stage_count > TEXT_MAX_STAGES)
    return fail(builder->error, "it needs %u stages, and at most %d are supported", builder->stage_count,
                TEXT_MAX_STAGES);
  Arena *arena = builder->arena;
  size_t count = builder->tokens.count;
  uint8_t *flags = NEW(arena, uint8_t, count);
  uint32_t *offsets = NEW(arena, uint32_t, count + 1);
  Bytes text = {0};
  for (size_t id = 0; id < count; id++) {
    const Token *token = &builder->tokens.items[id];
    if (token->text) flags[id] |= TEXT_TOKEN_EXISTS;
    if (token->added) flags[id] |= TEXT_TOKEN_ADDED;
    if (token->special) flags[id] |= TEXT_TOKEN_SPECIAL;
    if (builder->decoder.strips_space && token->text && token->text[0] == ' ') flags[id] |= TEXT_TOKEN_PADDED;
    bytes_append(arena, &text, token->text, token->size);
    offsets[id + 1] = (uint32_t)text.count;
  }

  tokenizer_write_array(arena, section, flags, count, sizeof *flags);
  tokenizer_write_array(arena, section, text.items, text.count, 1);
  tokenizer_write_array(arena, section, offsets, count + 1, sizeof *offsets);
  tokenizer_write_word(arena, section, builder->stage_count);
  for (const Bytes *stages = builder->stages; stages < builder->stages + PHASE_COUNT; stages++)
    bytes_append(arena, section, stages->items, stages->count);
  return true;
}
