#include "models/config.h"

#include "models/models.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_LAYERS = 4096 };

bool config_check(Config *config, bool passed) {
  if (!passed && !config->failed) config->error = NEW(config->arena, Error, 1); // for later messages
  config->failed |= !passed;
  return passed;
}

void config_limit_context(Config *config, uint32_t limit) {
  if (!config->context_limit || limit < config->context_limit) config->context_limit = limit;
}

void config_refuse(Config *config, Field field, const char *feature) {
  config_check(config, field_fail(field, config->error, "is %.60s, and Ingot does not support %s",
                                  field_text(field), feature));
}

void config_contradict(Config *config, Field field, Field other) {
  config_check(config, field_fail(field, config->error, "is %s, which contradicts %s: %s is %s",
                                  field_text(field), field_place(other), other.path, field_text(other)));
}

bool config_has_read(const Config *config, const char *key) {
  for (size_t i = 0; i < config->keys.count; i++)
    if (!strcmp(config->keys.items[i], key)) return true;
  return false;
}

// A type's own spelling of a key comes first.
static Field spelled(Config *config, Field mapping, const char *key) {
  if (!config_has_read(config, key)) PUSH(config->arena, config->keys, key);
  for (const Spelling *spelling = config->model->architecture->keys; spelling && spelling->usual; spelling++)
    if (!strcmp(spelling->usual, key) && spelled(config, mapping, spelling->own).value)
      return field_get(mapping, spelling->own);
  return field_get(mapping, key);
}

static bool agree(Field a, Field b) {
  Error ignored;
  double number;
  bool first, second;
  if (field_number(a, -1e300, 1e300, &number, &ignored) && field_equals(b, number)) return true;
  if (field_bool(a, &first, &ignored) && field_bool(b, &second, &ignored)) return first == second;
  return json_is_string(a.value) ? field_is_word(b, json_string_value(a.value))
                                 : json_equal(a.value, b.value);
}

Field config_field(Config *config, const char *key) {
  Field file = spelled(config, config->model->file, key),
        recipe = spelled(config, config->model->recipe, key);
  if (field_is_set(file) && field_is_set(recipe) && !agree(file, recipe))
    config_contradict(config, recipe, file);
  return config->model->file.value && !field_is_set(recipe) ? file : field_or(file, recipe);
}

static double default_of(const Config *config, Field field, const char *key, double fallback) {
  bool is_absent = config->model->file.value && !field.value;
  for (const Default *own = config->model->architecture->defaults; is_absent && own && own->key; own++)
    if (!strcmp(own->key, key)) return own->value;
  return fallback;
}

double config_number(Config *config, const char *key, double least, double most, double fallback) {
  Field field = config_field(config, key);
  double number = default_of(config, field, key, fallback);
  return config_check(config, field_number(field, least, most, &number, config->error)) ? number : fallback;
}

static uint32_t size_up_to(Config *config, const char *key, uint32_t most, uint32_t fallback) {
  Field file = spelled(config, config->model->file, key),
        recipe = spelled(config, config->model->recipe, key);
  bool is_derived =
      fallback && field_equals(recipe, 0); // MLC writes 0 for a size that follows from the others
  if (!is_derived) config_check(config, field_integer(recipe, 1, most, &(uint32_t){0}, config->error));
  Field field = is_derived ? file : config_field(config, key);
  uint32_t size = (uint32_t)default_of(config, field, key, fallback);
  return config_check(config, field_integer(field, 1, most, &size, config->error)) ? size : fallback;
}

uint32_t config_size(Config *config, const char *key, uint32_t fallback) {
  return size_up_to(config, key, MAX_DIMENSION, fallback);
}

bool config_flag(Config *config, const char *key, bool fallback) {
  Field field = config_field(config, key);
  bool flag = default_of(config, field, key, fallback) != 0;
  config_check(config, field_bool(field, &flag, config->error));
  return flag;
}

Field config_layer_item(Config *config, const char *key, uint32_t layer) {
  Field list = config_field(config, key), item = field_item(list, layer);
  if (field_is_set(list) && !item.value)
    config_check(config, field_fail(list, config->error, "has nothing for layer %u", layer));
  return item;
}

bool config_layer_is(Config *config, uint32_t layer, const char *type, bool fallback) {
  Field item = config_layer_item(config, "layer_types", layer);
  if (!item.value) return fallback;
  if (!field_is_word(item, type) && !field_is_word(item, "full_attention"))
    config_refuse(config, item,
                  arena_format(config->arena, "any layer but full_attention and %s in a %s", type,
                               config->model->model_type));
  return field_is_word(item, type);
}

static uint32_t required_size(Config *config, const char *key, uint32_t most, uint32_t fallback) {
  uint32_t size = size_up_to(config, key, most, fallback);
  if (!size) config_check(config, field_fail(config_field(config, key), config->error, "is missing"));
  return size ? size : 1;
}

void config_read_sizes(Config *config, ModelConfig *model) {
  model->layers = required_size(config, "num_hidden_layers", MAX_LAYERS, 0);
  model->hidden_size = required_size(config, "hidden_size", MAX_DIMENSION, 0);
  model->intermediate_size = required_size(config, "intermediate_size", MAX_DIMENSION,
                                           model->architecture->mlp_ratio * model->hidden_size);
  model->vocab_size = required_size(config, "vocab_size", MAX_DIMENSION, 0);
  model->heads = required_size(config, "num_attention_heads", MAX_DIMENSION, 0);
  model->kv_heads = required_size(config, "num_key_value_heads", MAX_DIMENSION, model->heads);
  model->head_dim =
      required_size(config, "head_dim", MAX_DIMENSION / model->heads, model->hidden_size / model->heads);
  model->trained_context = size_up_to(config, "max_position_embeddings", INT32_MAX, 0);
  model->norm_epsilon = config_number(config, "rms_norm_eps", 0, 1, 1e-6);
  model->tied_head = config_flag(config, "tie_word_embeddings", false);
  config_check(
      config, field_bool(field_get(model->wrapper, "tie_word_embeddings"), &model->tied_head, config->error));
  if (model->heads % model->kv_heads)
    config_check(config, field_fail(config_field(config, "num_key_value_heads"), config->error,
                                    "is %u, which does not divide num_attention_heads, %u", model->kv_heads,
                                    model->heads));
  if (model->head_dim % 2)
    config_check(config, field_fail(config_field(config, "head_dim"), config->error,
                                    "is %u, but RoPE needs an even size", model->head_dim));
}

// The keys are layers' numbers, padded with zeros.
void config_read_layer_sizes(Config *config, uint32_t layer, ModelConfig *sizes) {
  static const char *const KEYS[] = {"head_dim", "num_key_value_heads", NULL};
  Field all = config_field(config, "per_layer_config"), own = {all.document, all.path};
  const char *key;
  json_t *value;
  json_object_foreach (all.value, key, value)
    if (strtoul(key, NULL, 10) == layer) own = field_get(all, key);
  if (field_is_set(all) && sizes->rope_divisors) config_refuse(config, all, "changing a GGUF file's heads");
  config_check(
      config, field_mapping(all, config->error) && field_mapping(own, config->error) &&
                  field_check_keys(own, KEYS, false, config->error) &&
                  field_integer(field_get(own, KEYS[0]), 1, MAX_DIMENSION, &sizes->head_dim, config->error) &&
                  field_integer(field_get(own, KEYS[1]), 1, MAX_DIMENSION, &sizes->kv_heads, config->error));
  if (sizes->head_dim % 2 || sizes->head_dim > MAX_DIMENSION / sizes->heads || sizes->heads % sizes->kv_heads)
    config_check(config, field_fail(config_field(config, "num_attention_heads"), config->error,
                                    "is %u, which does not go with layer %u's %u KV heads of size %u",
                                    sizes->heads, layer, sizes->kv_heads, sizes->head_dim));
}
