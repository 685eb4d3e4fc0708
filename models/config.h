// Reads a model's config. The first failure is kept, and later reads give their fallbacks, so a model's file
// needs no checks of its own.
#pragma once

#include "models/model_config.h"

typedef struct {
  const ModelConfig *model;
  Arena *arena;
  LIST(const char *) keys; // that have been asked for
  Error *error;
  bool failed;
  uint32_t context_limit; // past which the graph would change, or could not be built; 0 for none
} Config;

// Takes the result of a field_ function, and returns it.
bool config_check(Config *config, bool passed);

// Where the key is set, or else where it should have been.
Field config_field(Config *config, const char *key);

bool config_has_read(const Config *config, const char *key);

// A key that is absent from config.json has its architecture's default, if there is one. Otherwise, or if it
// is null, it gives the fallback.
double config_number(Config *config, const char *key, double least, double most, double fallback);
uint32_t config_size(Config *config, const char *key, uint32_t fallback);
bool config_flag(Config *config, const char *key, bool fallback);

// A layer's item of a list that has one for each, or an absent field if there is no list.
Field config_layer_item(Config *config, const char *key, uint32_t layer);

// Whether `layer_types` gives the layer this type, and not full_attention.
bool config_layer_is(Config *config, uint32_t layer, const char *type, bool fallback);

void config_limit_context(Config *config, uint32_t limit);

void config_refuse(Config *config, Field field, const char *feature);
void config_contradict(Config *config, Field field, Field other);

// Fills in the sizes of `config->model`.
void config_read_sizes(Config *config, ModelConfig *model);

// Changes the sizes of the heads as `per_layer_config` does for this layer, and checks them.
void config_read_layer_sizes(Config *config, uint32_t layer, ModelConfig *sizes);
