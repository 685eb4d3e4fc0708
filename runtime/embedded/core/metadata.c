// Reads the metadata section into the pack's description and its default request.
#include "runtime/embedded/core/pack.h"

typedef struct {
  const char *data;
  size_t size;
} Value;

static uint64_t padded(uint32_t size) { return ((uint64_t)size + 7) / 8 * 8; }

static bool value_is_valid(uint32_t type, Value value) {
  switch (type) {
  case PACK_VALUE_TEXT: return value.size && !value.data[value.size - 1];
  case PACK_VALUE_TEXTS: return !value.size || !value.data[value.size - 1];
  case PACK_VALUE_U32:
  case PACK_VALUE_F32: return value.size == 4;
  case PACK_VALUE_U32S: return value.size % 4 == 0;
  default: return true;
  }
}

// Takes the first entry off `rest`. Returns NULL, and leaves `rest` alone, if there is no valid one.
static const PackEntry *next_entry(Value *rest, const char **key, Value *value) {
  if (rest->size < sizeof(PackEntry)) return NULL;
  const PackEntry *entry = (const PackEntry *)rest->data;
  uint64_t size = sizeof *entry + padded(entry->key_size) + padded(entry->value_size);
  if (size > rest->size) return NULL;
  *key = rest->data + sizeof *entry;
  *value = (Value){*key + padded(entry->key_size), entry->value_size};
  if (!value_is_valid(PACK_VALUE_TEXT, (Value){*key, entry->key_size})) return NULL;
  if (!value_is_valid(entry->type, *value)) return NULL;
  *rest = (Value){rest->data + size, rest->size - (size_t)size};
  return entry;
}

static Value find(Value section, const char *wanted, uint32_t type) {
  const char *key;
  Value value;
  for (const PackEntry *entry; (entry = next_entry(&section, &key, &value));)
    if (entry->type == type && strcmp(key, wanted) == 0) return value;
  return (Value){"", 0};
}

static uint32_t find_u32(Value section, const char *key) {
  Value value = find(section, key, PACK_VALUE_U32);
  return value.size ? *(const uint32_t *)value.data : 0;
}

static float find_f32(Value section, const char *key, float otherwise) {
  Value value = find(section, key, PACK_VALUE_F32);
  return value.size ? *(const float *)value.data : otherwise;
}

static bool find_tokens(Value section, const char *key, uint32_t vocabulary, const uint32_t **tokens,
                        size_t *count) {
  Value value = find(section, key, PACK_VALUE_U32S);
  *count = value.size / sizeof **tokens;
  *tokens = *count ? (const uint32_t *)value.data : NULL;
  for (size_t i = 0; i < *count; i++)
    if ((*tokens)[i] >= vocabulary) return false;
  return true;
}

static ingot_status read_stop_strings(ingot_pack *pack, Value texts, ingot_error *error) {
  size_t count = 0;
  for (size_t i = 0; i < texts.size; i++) count += !texts.data[i];
  pack->stop_strings = ingot_allocate(&pack->info.allocator, count, sizeof *pack->stop_strings);
  if (!pack->stop_strings) return out_of_memory(error);
  for (const char *text = texts.data; text < texts.data + texts.size; text += strlen(text) + 1)
    if (*text) pack->stop_strings[pack->info.stop_string_count++] = text;
  pack->info.stop_strings = pack->stop_strings;
  return INGOT_OK;
}

ingot_status ingot_read_metadata(ingot_pack *pack, const char *section, size_t size, ingot_error *error) {
  Value all = {section, size};
  Value rest = all;
  const char *key;
  Value value;
  while (rest.size)
    if (!next_entry(&rest, &key, &value)) return ingot_damaged(error, "a metadata entry is invalid");

  ingot_pack_info *info = &pack->info;
  info->name = find(all, PACK_KEY_NAME, PACK_VALUE_TEXT).data;
  info->model_type = find(all, PACK_KEY_MODEL_TYPE, PACK_VALUE_TEXT).data;
  info->quantization = find(all, PACK_KEY_QUANTIZATION, PACK_VALUE_TEXT).data;
  info->compiler_version = find(all, PACK_KEY_COMPILER_VERSION, PACK_VALUE_TEXT).data;
  info->context = find_u32(all, PACK_KEY_CONTEXT);
  info->max_context = larger(find_u32(all, PACK_KEY_MAX_CONTEXT), info->context);
  info->prefill_chunk = find_u32(all, PACK_KEY_PREFILL_CHUNK);
  uint32_t vocabulary = info->vocabulary_size = find_u32(all, PACK_KEY_VOCABULARY_SIZE);
  if (!vocabulary || vocabulary > VOCABULARY_LIMIT || !info->context || info->max_context > CONTEXT_LIMIT)
    return ingot_damaged(error, "its vocabulary size or context is invalid");
  if (!find_tokens(all, PACK_KEY_STOP_TOKENS, vocabulary, &info->stop_tokens, &info->stop_token_count) ||
      !find_tokens(all, PACK_KEY_RAW_PREFIX, vocabulary, &info->raw_prefix, &info->raw_prefix_count) ||
      !find_tokens(all, PACK_KEY_SUPPRESSED, vocabulary, &pack->suppressed, &pack->suppressed_count))
    return ingot_damaged(error, "its metadata names a token outside the vocabulary");

  info->embedding_size = find_u32(all, PACK_KEY_EMBEDDING_SIZE);
  info->reranks = find_u32(all, PACK_KEY_RERANKS);
  pack->marks_prompt = find_u32(all, PACK_KEY_MARKS_PROMPT);
  pack->defaults = (ingot_request){
      .max_tokens = UINT32_MAX,
      .temperature = find_f32(all, PACK_KEY_TEMPERATURE, 1),
      .top_p = find_f32(all, PACK_KEY_TOP_P, 1),
      .top_k = find_u32(all, PACK_KEY_TOP_K),
      .min_p = find_f32(all, PACK_KEY_MIN_P, 0),
      .presence_penalty = find_f32(all, PACK_KEY_PRESENCE_PENALTY, 0),
      .frequency_penalty = find_f32(all, PACK_KEY_FREQUENCY_PENALTY, 0),
      .repetition_penalty = find_f32(all, PACK_KEY_REPETITION_PENALTY, 1),
  };
  return read_stop_strings(pack, find(all, PACK_KEY_STOP_STRINGS, PACK_VALUE_TEXTS), error);
}
