// The block that Llama's relatives share: a norm before attention, and one before a gated MLP.
#pragma once

#include "models/attention.h"
#include "models/models.h"

const Op *llama_block(const Net *net, const Op *x, Attending how, bool has_mlp_bias);

// Its second half.
const Op *llama_mlp(const Net *net, const Op *x, bool has_bias);
