// Products for many rows, which are bound by arithmetic. The input is an operand, and weights are decoded on
// the way in. Workgroups past the live rows exit at once.
#pragma once

#include "compiler/kernels/projection.h"

KernelBuilder gemm_scalar_kernel, gemm_matrices_kernel, gemm_fragments_kernel;

// The first two go through workgroup memory, 32 columns at a time, and load a step ahead.
enum { STEP_COLUMNS = 32, STEP_RUNS = STEP_COLUMNS / 8 };

typedef struct StagedGemm {
  Projection projection;
  uint32_t threads, rows, tokens; // the workgroup's tile: `rows` of the matrix by `tokens` of the input
  uint32_t groups[2];
  Value thread, first_row, first_token;
  Array weights, inputs;
  Variable *sums;
} StagedGemm;

typedef struct {
  // Rows `row` and `row` + 1 of the tile, for the step's columns 16 * `half` on.
  void (*stage_unit)(const StagedGemm *gemm, Value row, Value half, const Unit *unit);
  // Eight f16 of one token, for the step's columns 8 * `run` on.
  void (*stage_run)(const StagedGemm *gemm, Value token, Value run, Value words);
  void (*multiply)(const StagedGemm *gemm);
} StagedArithmetic;

// Chooses a tile no smaller than the given one, and starts the kernel.
StagedGemm staged_gemm_begin(Arena *arena, const KernelSpec *spec, uint32_t least_rows,
                             uint32_t least_tokens);
void staged_gemm_run(const StagedGemm *gemm, const StagedArithmetic *arithmetic);
