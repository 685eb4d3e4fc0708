// The GEMM on cooperative matrices whose layout is the driver's secret, so everything passes through
// workgroup memory. Tokens are the M side and the matrix's rows the N side.
#include "compiler/kernels/gemm.h"

// Staged rows are f16, as u32x4. The odd stride spreads them over the memory banks.
enum { STRIDE = STEP_RUNS + 1 };

// The subgroups form a grid over the tile, and each has `down` by `across` matrices of sums.
typedef struct {
  uint32_t height, width, down, across;
  Value token, row; // of this subgroup's corner, within the tile
} Grid;

static Grid grid_shape(const Target *target) {
  uint32_t subgroups = target->gemm_threads / target->subgroup_size, height = 1;
  while (height * height * 4 <= subgroups) height *= 2;
  return (Grid){height, subgroups / height};
}

static Grid grid_of(const StagedGemm *gemm) {
  const Target *target = gemm->projection.env->target;
  Grid grid = grid_shape(target);
  Value subgroup = built_in(KIR_SUBGROUP, grid.height * grid.width);
  grid.down = gemm->tokens / grid.height / target->matrix_m;
  grid.across = gemm->rows / grid.width / target->matrix_n;
  grid.token = mul(quot(subgroup, grid.width), gemm->tokens / grid.height);
  grid.row = mul(rem(subgroup, grid.width), gemm->rows / grid.width);
  return grid;
}

static void stage_unit(const StagedGemm *gemm, Value row, Value half, const Unit *unit) {
  Array weights = advance(gemm->weights, mad(row, STRIDE, mul(half, 2)));
  for (uint32_t i = 0; i < 4; i++) {
    Value words[4];
    for (uint32_t j = 0; j < 4; j++) words[j] = unit_weight_pair(unit, i / 2, i % 2 * 4 + j);
    store(weights, i / 2 * STRIDE + i % 2, vector(4, words));
  }
}

static void stage_run(const StagedGemm *gemm, Value token, Value run, Value words) {
  store(gemm->inputs, mad(token, STRIDE, run), words);
}

static void multiply(const StagedGemm *gemm) {
  const Target *target = gemm->projection.env->target;
  uint32_t m = target->matrix_m, n = target->matrix_n, k = target->matrix_k;
  Grid grid = grid_of(gemm);
  Array inputs = advance(gemm->inputs, mul(grid.token, STRIDE)),
        weights = advance(gemm->weights, mul(grid.row, STRIDE));
  for (uint32_t run = 0; run < STEP_RUNS; run += k / 8) {
    Value *right = VALUES(grid.across);
    for (uint32_t j = 0; j < grid.across; j++)
      right[j] = matrix_load(matrix_type(KIR_MATRIX_B, k, n), advance(weights, j * n * STRIDE + run), STRIDE,
                             COLUMN_MAJOR);
    for (uint32_t i = 0; i < grid.down; i++) {
      Value left = matrix_load(matrix_type(KIR_MATRIX_A, m, k), advance(inputs, i * m * STRIDE + run), STRIDE,
                               ROW_MAJOR);
      for (uint32_t j = 0; j < grid.across; j++) {
        Variable sum = gemm->sums[i * grid.across + j];
        set(sum, matrix_multiply_add(left, right[j], value_of(sum)));
      }
    }
  }
}

static void finish(const StagedGemm *gemm, const Grid *grid) {
  const Target *target = gemm->projection.env->target;
  uint32_t m = target->matrix_m, n = target->matrix_n, quads = m * n / 4,
           subgroups = grid->height * grid->width;
  Array results =
      advance(shared_array(F32X4, subgroups * quads), mul(built_in(KIR_SUBGROUP, subgroups), quads));
  for (uint32_t i = 0; i < grid->down * grid->across; i++) {
    Value token = add(add(gemm->first_token, grid->token), i / grid->across * m);
    Value row = add(add(gemm->first_row, grid->row), i % grid->across * n);
    matrix_store(value_of(gemm->sums[i]), results, n / 4, ROW_MAJOR);
    barrier();
    KIR_FOR (index, built_in(KIR_LANE, target->subgroup_size), quads, target->subgroup_size) {
      Quad quad =
          quad_prepare(&gemm->projection, add(token, quot(index, n / 4)), mad(rem(index, n / 4), 4, row));
      quad_finish(&gemm->projection, &quad, load(results, index));
    }
    barrier();
  }
}

Launch gemm_matrices_kernel(Arena *arena, const KernelSpec *spec) {
  const Target *target = spec->env->target;
  Grid grid = grid_shape(target);
  StagedGemm gemm = staged_gemm_begin(arena, spec, larger(grid.width * target->matrix_n, STRIP_ROWS),
                                      grid.height * target->matrix_m);
  grid = grid_of(&gemm);
  gemm.weights = shared_array(U32X4, gemm.rows * STRIDE);
  gemm.inputs = shared_array(U32X4, gemm.tokens * STRIDE);
  gemm.sums = VARIABLES(grid.down * grid.across);
  for (uint32_t i = 0; i < grid.down * grid.across; i++)
    gemm.sums[i] = variable(filled(matrix_type(KIR_MATRIX_SUM, target->matrix_m, target->matrix_n), 0));
  staged_gemm_run(&gemm, &(StagedArithmetic){stage_unit, stage_run, multiply});
  finish(&gemm, &grid);
  return (Launch){kir_end(), {gemm.groups[0], gemm.groups[1], 1}};
}
