// The GEMM through workgroup memory, for any way of multiplying.
//
// A workgroup has a tile of the result, and stages a few *slices* of the columns at each step. Its *workers*,
// which are invocations or subgroups, form a grid over the tile. A small product has small tiles, so that
// they fill the device; then several grids split the slices between them (split-K), and add up at the end.
#pragma once

#include "compiler/kernels/gemm.h"

typedef struct {
  uint32_t rows, tokens;          // the workgroup's tile: `rows` of the matrix by `tokens` of the input
  uint32_t width, height, splits; // the workers: along the rows, the tokens and the columns
  uint32_t across, down;          // a worker's sums, which interleave with those of the others
  uint32_t slices;                // in a step
} GemmPlan;

typedef struct {
  Projection projection;
  GemmPlan plan;
  Array weights, inputs; // a step's, in workgroup memory
  Value x, y;            // the worker's place in its grid
  Variable *sums;        // [down][across]
} StagedGemm;

// Workgroup memory and the input are u32x4, which this calls vectors. A *line* is a row or a token.
typedef struct {
  uint32_t slice_columns;
  uint32_t input_vectors;         // that a token has in the input, for one slice
  uint32_t line_vectors, padding; // that a line has in workgroup memory, for one slice; and once more
  bool lines_are_contiguous;      // there; or else the same vector of all lines is
  uint32_t worker_threads;
  KirType sum_type;
  uint32_t sum_rows, sum_tokens; // the results that one sum holds

  Value (*input_index)(uint32_t tiles, Value token, Value index);
  // Rows `row` and `row` + 1 of the tile. `index` counts the units, or the input's vectors, along the step.
  void (*stage_unit)(const StagedGemm *gemm, Value row, Value index, const Unit *unit);
  void (*stage_input)(const StagedGemm *gemm, Value token, Value index, Value words);
  void (*multiply)(const StagedGemm *gemm, Value slice);
} GemmArithmetic;

Launch staged_gemm(Arena *arena, const KernelSpec *spec, const GemmArithmetic *arithmetic);

// Staged inputs as [vector][token], so that neighbouring invocations read neighbouring vectors.
static inline Array inputs_by_vector(const StagedGemm *gemm) {
  return rows_of(gemm->inputs, gemm->plan.tokens);
}
