// A model's type and the sizes that all types have, checked and with every default filled in. The rest of its
// config is read by its own file, as that builds the graph.
#pragma once

#include "compiler/document/document.h"

enum { MAX_DIMENSION = 1 << 24 };

typedef struct {
  const struct Architecture *architecture;
  const char *model_type;
  // The text model's config.json, and the recipe's model_config. Either may be absent, or fill in what the
  // other leaves out; where both speak they must agree.
  Field file, recipe;
  Field wrapper; // the whole config.json, if the text model's is only a part of it
  uint32_t layers, hidden_size, intermediate_size, vocab_size;
  uint32_t heads, kv_heads, head_dim;
  uint32_t trained_context; // 0 if nothing states it
  uint32_t context_limit;   // as in Config
  double norm_epsilon;
  const float *rope_divisors; // GGUF's form of RoPE's scaling, one for each frequency; or NULL
  bool tied_head;
  const struct Embedder *embedder; // NULL for a model that generates text
} ModelConfig;
