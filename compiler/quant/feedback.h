// Rounding with error feedback, as in GPTQ. A matrix's inputs are correlated, so the columns that are rounded
// later can make up for the errors of those before.
//
// If H holds the second moments of the inputs, errors e in a row cost e H e'. With H = M' D M, where M is
// unit lower triangular and D diagonal, that is the sum over j of D[j] * (e[j] + sum over i < j of M[j][i]
// e[i])^2. So each weight is rounded to the level that makes its own term least.
#pragma once

#include "compiler/quant/strip.h"

enum { FEEDBACK_COLUMNS = 32 }; // a block has a multiple of them, and so whole groups

// A block of neighbouring columns. No feedback passes between blocks.
typedef struct {
  uint32_t first, width;
  uint32_t *order; // of rounding, in which the next two are indexed
  float *costs;    // D
  float *carries;  // M
} Feedback;

Feedback feedback_new(Arena *arena, uint32_t first, uint32_t width);

// `moments` is [width][width], symmetric and positive definite.
void feedback_factor(const Feedback *feedback, const float *moments);

// Whether the format's scales are searched.
bool format_takes_feedback(const WeightFormat *format);

// values -> codes, in the block's columns. Each group's scale is the best of `tries`, a multiple of 4.
// Superblocks must have their bases.
void feedback_round(const Feedback *feedback, uint32_t tries, Strip *strip);
