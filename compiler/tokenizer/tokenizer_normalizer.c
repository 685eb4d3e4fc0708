// Normalizers: each becomes a stage that rewrites the text between added tokens.
#include "compiler/tokenizer/maps.h"
#include "runtime/embedded/core/base.h"

#include "compiler/tokenizer/nfc_table.inc"

static bool write_literal(TokenizerBuilder *builder, Bytes *body, const json_t *text) {
  if (!json_is_string(text) || json_string_length(text) > TEXT_MAX_LITERAL)
    return fail(builder->error, "what it finds or writes must be a string of at most %d bytes",
                TEXT_MAX_LITERAL);
  tokenizer_write_array(builder->arena, body, json_string_value(text), json_string_length(text), 1);
  return true;
}

bool tokenizer_add_prefix(TokenizerBuilder *builder, TokenizerPhase phase, const json_t *text,
                          uint32_t rules) {
  Bytes body = {0};
  tokenizer_write_word(builder->arena, &body, rules);
  if (!write_literal(builder, &body, text)) return false;
  tokenizer_write_stage(builder, phase, TEXT_STAGE_PREFIX, body);
  return true;
}

bool tokenizer_add_replace(TokenizerBuilder *builder, TokenizerPhase phase, const json_t *from,
                           const json_t *to) {
  Bytes body = {0};
  if (!json_string_length(from))
    return fail(builder->error, "its pattern must be a String that is not empty");
  if (!write_literal(builder, &body, from) || !write_literal(builder, &body, to)) return false;
  tokenizer_write_stage(builder, phase, TEXT_STAGE_REPLACE, body);
  return true;
}

static void add_nfc(TokenizerBuilder *builder) {
  Bytes body = {0};
  tokenizer_write_array(builder->arena, &body, mark_ranks, COUNT_OF(mark_ranks), sizeof *mark_ranks);
  tokenizer_write_array(builder->arena, &body, decompositions, COUNT_OF(decompositions),
                        sizeof *decompositions);
  tokenizer_write_array(builder->arena, &body, compositions, COUNT_OF(compositions), sizeof *compositions);
  tokenizer_write_stage(builder, PHASE_NORMALIZER, TEXT_STAGE_COMPOSE, body);
}

static bool add_step(TokenizerBuilder *builder, json_t *step) {
  bool added = true;
  if (tokenizer_type_is(step, "Sequence")) {
    json_t *steps = json_object_get(step, "normalizers");
    for (size_t i = 0; i < json_array_size(steps); i++)
      if (!add_step(builder, json_array_get(steps, i))) return false;
  } else if (tokenizer_type_is(step, "NFC")) {
    add_nfc(builder);
  } else if (tokenizer_type_is(step, "BertNormalizer")) {
    tokenizer_add_bert_normalizer(builder, step, decompositions, COUNT_OF(decompositions));
  } else if (tokenizer_type_is(step, "Precompiled")) {
    added = tokenizer_add_precompiled(builder, step);
  } else if (tokenizer_type_is(step, "Prepend")) {
    added = tokenizer_add_prefix(builder, PHASE_NORMALIZER, json_object_get(step, "prepend"), 0);
  } else if (tokenizer_type_is(step, "Replace")) {
    json_t *pattern = json_object_get(json_object_get(step, "pattern"), "String");
    added = tokenizer_add_replace(builder, PHASE_NORMALIZER, pattern, json_object_get(step, "content"));
  } else {
    return fail(builder->error, "the normalizer %s is not supported", tokenizer_type(step));
  }
  return added || fail_within(builder->error, "the normalizer %s", tokenizer_type(step));
}

// Ends the stages with a model that has a token for each byte, and no merges.
static void add_bytes_as_ids(TokenizerBuilder *builder) {
  uint32_t ids[256];
  for (uint32_t byte = 0; byte < COUNT_OF(ids); byte++) {
    ids[byte] = byte;
    PUSH(builder->arena, builder->tokens, (Token){0});
  }
  Bytes body = {0};
  tokenizer_write_array(builder->arena, &body, ids, COUNT_OF(ids), sizeof *ids);
  tokenizer_write_array(builder->arena, &body, NULL, 0, sizeof(TextMerge));
  tokenizer_write_array(builder->arena, &body, NULL, COUNT_OF(ids) + 1, sizeof(uint32_t));
  tokenizer_write_array(builder->arena, &body, NULL, 0, sizeof(uint32_t));
  tokenizer_write_stage(builder, PHASE_MODEL, TEXT_STAGE_BYTE_PAIRS, body);
}

// Some added tokens are normalized too. The runtime's own stages do that, so that the two cannot differ.
bool tokenizer_read_normalizer(TokenizerBuilder *builder, json_t *normalizer) {
  TokenizerBuilder alone = {builder->arena, builder->error};
  if (normalizer && !json_is_null(normalizer) && !add_step(&alone, normalizer)) return false;
  builder->stages[PHASE_NORMALIZER] = alone.stages[PHASE_NORMALIZER];
  builder->stage_count += alone.stage_count;
  add_bytes_as_ids(&alone);
  Bytes section = {0};
  ingot_error cause;
  if (!tokenizer_write_section(&alone, &section)) return false;
  return !text_open(&builder->normalizer, section.items, section.count, &cause) ||
         fail(builder->error, "%s", cause.message);
}

bool tokenizer_normalize(TokenizerBuilder *builder, const char **text, size_t *size) {
  TextTokens bytes = {0};
  ingot_error cause;
  ingot_status status = text_encode(&builder->normalizer, NULL, *text, *size, NULL, 0, &bytes, &cause);
  char *normalized = NEW(builder->arena, char, bytes.count + 1);
  for (size_t i = 0; i < bytes.count; i++) normalized[i] = (char)bytes.ids[i];
  ingot_release(NULL, bytes.ids);
  *text = normalized;
  *size = bytes.count;
  return !status || fail(builder->error, "%s", cause.message);
}
