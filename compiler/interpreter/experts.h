// A product with the matrices of each token's experts.
#pragma once

#include "compiler/interpreter/pass.h"

// Reads each expert's matrix once, and only if a token has chosen it.
bool expert_product(const Pass *pass, const Op *op, float *y, Error *error);
