// Spends a budget of bits on the formats that save the most KL divergence.
#pragma once

#include "compiler/graph/graph.h"

enum { FOUR_BITS = 1, CANDIDATE_COUNT = 5 };

// The formats to choose among, smallest first.
extern const char *const CANDIDATES[CANDIDATE_COUNT];

// Tensors that must share a format.
typedef struct {
  LIST(const Weight *) weights;
  double size;                // in weights
  double kl[CANDIDATE_COUNT]; // what each format is predicted to add
  size_t chosen;              // a candidate
} TensorGroup;

// The groups are in the model's order. With `needs_few_kernels`, those that are alike in all layers get at
// most two formats, and seldom change from one to the other. Returns the mean bits a weight, like `bits`.
double allocate_bits(Arena *arena, TensorGroup *groups, size_t count, double bits, bool needs_few_kernels);
