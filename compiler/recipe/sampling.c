#include "compiler/recipe/sampling.h"

#include "compiler/recipe/model.h"
#include "runtime/embedded/core/pack_format.h"

#include <string.h>

static const struct {
  SamplingDefault neutral;
  double minimum, maximum;
} SETTINGS[SAMPLING_DEFAULT_COUNT] = {
    {{PACK_KEY_TEMPERATURE, 1}, 0, 100},
    {{PACK_KEY_TOP_P, 1}, 1e-6, 1},
    {{PACK_KEY_TOP_K, 0, .whole = true}, 0, MAX_DIMENSION},
    {{PACK_KEY_MIN_P, 0}, 0, 1},
    {{PACK_KEY_PRESENCE_PENALTY, 0}, -2, 2},
    {{PACK_KEY_FREQUENCY_PENALTY, 0}, -2, 2},
    {{PACK_KEY_REPETITION_PENALTY, 1}, 0.01, 100},
};

// Settings of transformers' generate() that have no counterpart, each with the number that turns it off.
static const struct {
  const char *key;
  double off;
} UNSUPPORTED[] = {
    {"num_beams", 1},      {"typical_p", 1},     {"no_repeat_ngram_size", 0},  {"penalty_alpha", 0},
    {"epsilon_cutoff", 0}, {"eta_cutoff", 0},    {"begin_suppress_tokens", 0}, {"suppress_tokens", 0},
    {"sequence_bias", 0},  {"bad_words_ids", 0},
};

static bool read_setting(Field field, size_t index, SamplingDefault *setting, Error *error) {
  double minimum = SETTINGS[index].minimum, maximum = SETTINGS[index].maximum;
  if (!setting->whole) return field_number(field, minimum, maximum, &setting->value, error);
  if (field_equals(field, -1)) return true; // vLLM's spelling of "no top-k"
  uint32_t count = 0;
  bool read = field_integer(field, (uint32_t)minimum, (uint32_t)maximum, &count, error);
  setting->value = count;
  return read;
}

bool read_sampling(Recipe *recipe, Error *error) {
  bool samples = true;
  if (!field_bool(field_get(recipe->generation, "do_sample"), &samples, error)) return false;
  for (size_t i = 0; i < SAMPLING_DEFAULT_COUNT; i++) {
    SamplingDefault *setting = &recipe->sampling[i];
    *setting = SETTINGS[i].neutral;
    Field own = field_get(recipe->root, setting->key);
    Field inherited =
        field_or(field_get(recipe->generation, setting->key), field_get(recipe->config, setting->key));
    if (!read_setting(field_or(own, inherited), i, setting, error)) return false;
    if (!samples && !field_is_set(own) && !strcmp(setting->key, PACK_KEY_TEMPERATURE)) setting->value = 0;
  }
  for (size_t i = 0; i < COUNT_OF(UNSUPPORTED); i++) {
    Field field = field_get(recipe->generation, UNSUPPORTED[i].key);
    if (field_is_set(field) && !field_equals(field, UNSUPPORTED[i].off))
      field_note(field, "is not supported, and the pack samples without it");
  }
  return true;
}
