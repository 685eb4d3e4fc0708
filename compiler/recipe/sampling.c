#include "compiler/recipe/sampling.h"

#include "compiler/recipe/model.h"
#include "runtime/embedded/core/pack_format.h"

#include <string.h>

// `usual` is llama.cpp's default, for a checkpoint that states none of the settings that shape a draw.
static const struct {
  SamplingDefault neutral;
  double usual, minimum, maximum;
} SETTINGS[SAMPLING_DEFAULT_COUNT] = {
    {{PACK_KEY_TEMPERATURE, 1}, 0.8, 0, 100},
    {{PACK_KEY_TOP_P, 1}, 0.95, 1e-6, 1},
    {{PACK_KEY_TOP_K, 0, .whole = true}, 40, 0, MAX_DIMENSION},
    {{PACK_KEY_MIN_P, 0}, 0.05, 0, 1},
    {{PACK_KEY_PRESENCE_PENALTY, 0}, 0, -2, 2},
    {{PACK_KEY_FREQUENCY_PENALTY, 0}, 0, -2, 2},
    {{PACK_KEY_REPETITION_PENALTY, 1}, 1, 0.01, 100},
};

// Settings of transformers' generate() that have no counterpart, each with the number that turns it off.
static const struct {
  const char *key;
  double off;
} UNSUPPORTED[] = {
    {"num_beams", 1},
    {"typical_p", 1},
    {"no_repeat_ngram_size", 0},
    {"penalty_alpha", 0},
    {"epsilon_cutoff", 0},
    {"eta_cutoff", 0},
    {"begin_suppress_tokens", 0},
    {"sequence_bias", 0},
    {"top_h", 0},
    {"min_length", 0},
    {"min_new_tokens", 0},
    {"guidance_scale", 1},
    {"forced_bos_token_id", -1},
    {"encoder_repetition_penalty", 1},
    {"encoder_no_repeat_ngram_size", 0},
    {"exponential_decay_length_penalty", 0},
};

static bool read_setting(Field field, size_t index, SamplingDefault *setting, Error *error) {
  double minimum = SETTINGS[index].minimum, maximum = SETTINGS[index].maximum;
  if (!setting->whole) return field_number(field, minimum, maximum, &setting->value, error);
  if (!field_is_set(field)) return true;
  uint32_t count = 0;
  bool read = field_equals(field, -1) || // vLLM's spelling of "no top-k"
              field_integer(field, (uint32_t)minimum, (uint32_t)maximum, &count, error);
  setting->value = count;
  return read;
}

static Field inherited(const Recipe *recipe, const char *key) {
  return field_or(field_get(recipe->generation, key), field_get(recipe->config, key));
}

// Its makers chose such settings together, so none is added to them.
static bool states_sampling(const Recipe *recipe) {
  for (size_t i = 0; i < SAMPLING_DEFAULT_COUNT; i++) {
    const char *key = SETTINGS[i].neutral.key;
    if (SETTINGS[i].usual == SETTINGS[i].neutral.value) continue;
    if (field_is_set(inherited(recipe, key)) ||
        (recipe->is_mlc && field_is_set(field_get(recipe->root, key))))
      return true;
  }
  return false;
}

// Each item is an id, or a list of the ids of a phrase. As in transformers, an id past the logits means
// nothing, and a phrase cannot forbid the end of a reply.
static bool read_suppressed(Recipe *recipe, Field list, Error *error) {
  Field item, end, ends = inherited(recipe, "eos_token_id");
  bool has_phrases = false;
  for (size_t i = 0; json_is_array(list.value) && (item = field_item(list, i)).value; i++) {
    uint32_t id = UINT32_MAX;
    if (!field_integer(field_item(item, 0), 0, INT32_MAX, &id, error)) return false;
    bool is_kept = json_array_size(item.value) > 1;
    has_phrases |= is_kept;
    for (size_t j = 0; json_is_array(item.value) && (end = field_item(ends, j)).value; j++)
      is_kept |= field_equals(end, id);
    if (!is_kept && id < recipe->model.vocab_size) PUSH(&recipe->job->arena, recipe->suppressed, id);
  }
  if (has_phrases) field_note(list, "has phrases of several tokens, and the pack samples without those");
  return true;
}

bool read_sampling(Recipe *recipe, Error *error) {
  bool samples = true, is_stated = states_sampling(recipe);
  if (!field_bool(field_get(recipe->generation, "do_sample"), &samples, error) ||
      !read_suppressed(recipe, field_get(recipe->generation, "suppress_tokens"), error) ||
      !read_suppressed(recipe, field_get(recipe->generation, "bad_words_ids"), error))
    return false;
  for (size_t i = 0; i < SAMPLING_DEFAULT_COUNT; i++) {
    SamplingDefault *setting = &recipe->sampling[i];
    *setting = SETTINGS[i].neutral;
    if (!is_stated) setting->value = SETTINGS[i].usual;
    Field own = field_get(recipe->root, setting->key);
    if (!read_setting(field_or(own, inherited(recipe, setting->key)), i, setting, error)) return false;
    if (!samples && !field_is_set(own) && !strcmp(setting->key, PACK_KEY_TEMPERATURE)) setting->value = 0;
  }
  for (size_t i = 0; i < COUNT_OF(UNSUPPORTED); i++) {
    Field field = field_get(recipe->generation, UNSUPPORTED[i].key);
    if (field_is_set(field) && !field_equals(field, UNSUPPORTED[i].off))
      field_note(field, "is not supported, and the pack samples without it");
  }
  return true;
}
