// Mixtures of experts.
#pragma once

#include "models/net.h"

typedef struct {
  const char *module; // under which they are gate_proj, up_proj and down_proj
  Routing routing;
  uint32_t width;                           // of an expert's MLP
  Nonlinearity *activation, *up_activation; // the second is usually NULL
  bool has_bias;                            // in the router too
} Experts;

// Reads num_experts, num_experts_per_tok, and the width under `width_key`. The routing is a softmax over the
// chosen, and the activation is SiLU.
Experts experts_in(const Net *net, const char *module, const char *width_key);

// Every expert's score. Rounding its matrix would change which experts are chosen, so it is never quantized.
const Op *router(const Net *net, const Op *x, const char *module, Experts experts);

// As `gated_mlp`. The results have yet to be mixed.
const Op *gated_experts(const Net *net, const Op *x, const Op *route, Experts experts);

// All of the above: the usual mixture, which chooses by the scores.
const Op *mixture(const Net *net, const Op *x, const char *router_module, Experts experts);

// How checkpoints name an expert's matrix: alone, in two ways, or as a part of a tensor for all experts. The
// list ends with a zeroed item.
typedef struct {
  const char *name, *short_name, *fused;
  uint32_t part, parts;
} ExpertModule;

extern const ExpertModule EXPERT_MODULES[];
