// The experts of Gemma 4's larger sizes.
#pragma once

#include "models/net.h"

// `x` is the residual, and `dense` the result of the layer's MLP, which the experts' is added to.
const Op *gemma4_add_experts(const Net *net, const Op *x, const Op *dense, Nonlinearity *activation);
