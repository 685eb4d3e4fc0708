// Kernels for a driver that runs on the CPU, in which every invocation works alone.
//
// Lavapipe runs eight invocations as the lanes of a vector. Arithmetic is cheap, even when it spills, but
// inside a loop each word that each lane loads costs as much as dozens of vector operations, whether it comes
// from a buffer or from workgroup memory. So these kernels share nothing, and get as much as they can from
// each word. The driver compiles them while the user waits, so they unroll only what saves loads.
#pragma once

#include "compiler/kernels/attention.h"

enum { SOLO_THREADS = 8 }; // one vector: small workgroups spread evenly over the cores

// A product for any number of tokens. The input is always an operand.
KernelBuilder solo_product_kernel;

// PARAMETER_MODE is 1 in a program for one token.
KernelBuilder solo_attention_kernel;

// All but `row_tiles` and `splits`.
AttentionPlan solo_attention_plan(const AttentionShape *shape);

// The splits that keep an invocation's loops within the driver's limit.
uint32_t solo_attention_splits(const KernelEnv *env);

// `values[index]`, which lets a loop visit what is held in registers.
static inline Value value_at(const Variable *values, uint32_t count, Value index) {
  Value chosen = value_of(values[0]);
  for (uint32_t i = 1; i < count; i++) chosen = choose(eq(index, i), values[i], chosen);
  return chosen;
}
