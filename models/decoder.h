// The block that Llama's relatives share: a norm before attention, and one before a gated MLP.
#pragma once

#include "models/attention.h"
#include "models/models.h"

const Op *llama_block(const Net *net, const Op *x, Attending how, bool has_mlp_bias);

// Its second half.
const Op *llama_mlp(const Net *net, const Op *x, bool has_bias);

// A gated MLP whose first matrix is the gate's rows and then the up's.
const Op *joined_mlp(const Net *net, const Op *x, const char *gate_up, const char *down, uint32_t width);
