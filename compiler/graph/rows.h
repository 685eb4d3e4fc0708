// What an op does to one token's row, on the CPU: for the interpreter, and for folding constants.
#pragma once

#include "compiler/graph/graph.h"

// Whether the op needs nothing but its inputs' rows and the position.
bool op_is_of_one_row(const Op *op);

void op_compute_row(const Op *op, const float *const inputs[OP_MOST_INPUTS], uint32_t position, float *y);

// Adds to the gradients of the inputs what follows from `dy`. Those of constant inputs are NULL.
void op_differentiate_row(const Op *op, const float *const inputs[OP_MOST_INPUTS], const float *dy,
                          float *const gradients[OP_MOST_INPUTS]);

// The normal distribution's tail beyond x is exp(-x^2 / 2) times this series in t = 1 / (1 + rate * x).
#define NORMAL_CDF_RATE 0.2316419F
static const float NORMAL_CDF_TERMS[] = {0.127414796F, -0.142248368F, 0.710706871F, -0.726576013F,
                                         0.530702715F};
