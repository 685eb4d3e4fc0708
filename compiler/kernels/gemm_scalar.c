// The GEMM in plain f32. Invocations form a grid 16 wide; each has a quad of every 64 rows, for a few tokens.
#include "compiler/kernels/gemm.h"

enum { GRID_WIDTH = 16, GRID_ROWS = 4 * GRID_WIDTH, STEP_QUADS = STEP_COLUMNS / 4 };

static uint32_t grid_height(const StagedGemm *gemm) { return gemm->threads / GRID_WIDTH; }

// Weights are f32x4 [quad of columns][row % 4][row / 4], so that neighbours read neighbouring elements.
static Array weights_at(const StagedGemm *gemm, Value quad, Value row) {
  return advance(gemm->weights, mad(quad, gemm->rows, mad(rem(row, 4), gemm->rows / 4, quot(row, 4))));
}

static void stage_unit(const StagedGemm *gemm, Value row, Value half, const Unit *unit) {
  for (uint32_t i = 0; i < 2; i++) {
    Array weights = weights_at(gemm, mul(half, 4), add(row, i));
    for (uint32_t quad = 0; quad < 4; quad++) store(weights, quad * gemm->rows, unit_quad(unit, i, 4 * quad));
  }
}

// Inputs are f32x4 [token][quad of columns].
static void stage_run(const StagedGemm *gemm, Value token, Value run, Value words) {
  Array inputs = advance(gemm->inputs, mad(token, STEP_QUADS, mul(run, 2)));
  for (uint32_t i = 0; i < 2; i++) store(inputs, i, unpack_run(words, i));
}

static void multiply(const StagedGemm *gemm) {
  uint32_t tokens = gemm->tokens / grid_height(gemm), quads = gemm->rows / GRID_ROWS;
  KIR_FOR (columns, 0, STEP_QUADS, 1) {
    Array weights = advance(gemm->weights, mad(columns, gemm->rows, rem(gemm->thread, GRID_WIDTH)));
    Array inputs = advance(gemm->inputs, mad(quot(gemm->thread, GRID_WIDTH), STEP_QUADS, columns));
    Value *by_column = VALUES(4 * quads);
    for (uint32_t quad = 0; quad < quads; quad++) {
      Value rows[4];
      for (uint32_t i = 0; i < 4; i++) rows[i] = load(weights, i * gemm->rows / 4 + quad * GRID_WIDTH);
      for (uint32_t i = 0; i < 4; i++)
        by_column[4 * quad + i] =
            vec4(part(rows[0], i), part(rows[1], i), part(rows[2], i), part(rows[3], i));
    }
    for (uint32_t token = 0; token < tokens; token++) {
      Value x = load(inputs, token * grid_height(gemm) * STEP_QUADS);
      for (uint32_t quad = 0; quad < quads; quad++) {
        Value sum = value_of(gemm->sums[token * quads + quad]);
        for (uint32_t i = 0; i < 4; i++) sum = mad(by_column[4 * quad + i], part(x, i), sum);
        set(gemm->sums[token * quads + quad], sum);
      }
    }
  }
}

Launch gemm_scalar_kernel(Arena *arena, const KernelSpec *spec) {
  StagedGemm gemm =
      staged_gemm_begin(arena, spec, GRID_ROWS, spec->env->target->gemm_threads / GRID_WIDTH * 2);
  uint32_t tokens = gemm.tokens / grid_height(&gemm), quads = gemm.rows / GRID_ROWS;
  gemm.weights = shared_array(F32X4, STEP_QUADS * gemm.rows);
  gemm.inputs = shared_array(F32X4, STEP_QUADS * gemm.tokens);
  gemm.sums = variables(tokens * quads, filled(F32X4, 0));
  staged_gemm_run(&gemm, &(StagedArithmetic){stage_unit, stage_run, multiply});

  Value token = add(gemm.first_token, quot(gemm.thread, GRID_WIDTH));
  Value row = mad(rem(gemm.thread, GRID_WIDTH), 4, gemm.first_row);
  for (uint32_t i = 0; i < tokens * quads; i++) {
    Quad quad = quad_prepare(&gemm.projection, add(token, i / quads * grid_height(&gemm)),
                             add(row, i % quads * GRID_ROWS));
    quad_finish(&gemm.projection, &quad, value_of(gemm.sums[i]));
  }
  return (Launch){kir_end(), {gemm.groups[0], gemm.groups[1], 1}};
}
