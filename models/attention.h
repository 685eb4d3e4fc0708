// Self-attention, and the rotary positions that go with it.
#pragma once

#include "models/net.h"

typedef struct {
  const Op *turns; // NULL for no RoPE
  uint32_t rotary; // the elements of a head that turn
} Rope;

// Where a model's config has its RoPE. Every field may be left out.
typedef struct {
  const char *layer_type; // under which rope_parameters has it
  const char *base_key;   // in the older spelling; by default rope_theta
  double base;            // if nothing states it; by default 10000
  double proportion;      // if nothing states a kind, it is proportional, with this share of pairs turning
  bool is_never_scaled;   // by the older spelling's rope_scaling
  bool may_be_partial;    // it heeds partial_rotary_factor
  bool scales_queries;    // it heeds llama_4_scaling_beta
  bool has_only_longrope; // which has also gone by the names su and yarn
} RopeKeys;

// Call it before the layers, which then share its turns.
Rope rope_of(const Net *net, RopeKeys keys);

typedef struct {
  Rope rope;
  uint32_t window;         // 0 for none
  AttentionScores scoring; // a scale of 0 is 1 / sqrt(head size)
  bool has_bias, has_output_bias;
  const char *q_norm, *k_norm; // the modules of the heads' norms, or NULL
  const char *output;          // by default self_attn.o_proj
  const char *sinks;           // their tensor, or NULL
} Attending;

// With the usual q_proj, k_proj and v_proj.
const Op *self_attention(const Net *net, const Op *x, Attending how);

// Its parts, for models that make their heads in another way. The last includes the output's product.
const Op *position_heads(const Net *net, const Op *heads, const char *norm, Rope rope);
const Op *project_to_cache(const Net *net, const Op *x, const State *state, Attending how);
const State *kv_state(const Net *net, Attending how);
const Op *attend(const Net *net, const Op *q, const Op *cache, Attending how);

// The window of Qwen's layers, which use_sliding_window turns on from max_window_layers up; or 0.
uint32_t optional_window(const Net *net);
