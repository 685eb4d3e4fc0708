// The GEMM on cooperative matrices whose layout is the driver's secret, so everything passes through
// workgroup memory. Tokens are the M side and the matrix's rows the N side.
#include "compiler/kernels/gemm_staged.h"

// A staged vector is eight f16 of one row or token.
enum { SLICE_COLUMNS = 32, VECTORS = SLICE_COLUMNS / 8, PADDING = 1 };

// It is odd, which spreads lines over the memory banks.
static uint32_t stride_of(const StagedGemm *gemm) { return gemm->plan.slices * VECTORS + PADDING; }

// Every other pair of rows stores its second vector first, or all would meet in the even banks.
static void stage_unit(const StagedGemm *gemm, Value row, Value index, const Unit *unit) {
  Value swap = rem(quot(row, 2), 2);
  for (uint32_t i = 0; i < 2; i++) {
    Value words[2 * 4];
    for (uint32_t pair = 0; pair < 2 * 4; pair++) words[pair] = unit_weight_pair(unit, i, pair);
    for (uint32_t j = 0; j < 2; j++)
      store(at(rows_of(gemm->weights, stride_of(gemm)), add(row, i)), mad(index, 2, bit_xor(swap, j)),
            choose(eq(swap, j), vector(4, words), vector(4, words + 4)));
  }
}

static void stage_input(const StagedGemm *gemm, Value token, Value index, Value words) {
  store(at(rows_of(gemm->inputs, stride_of(gemm)), token), index, words);
}

static void multiply(const StagedGemm *gemm, Value slice) {
  const Target *target = gemm->projection.env->target;
  const GemmPlan *plan = &gemm->plan;
  uint32_t m = target->matrix_m, n = target->matrix_n, k = target->matrix_k, stride = stride_of(gemm);
  for (uint32_t first = 0; first < VECTORS; first += k / 8) {
    Value index = mad(slice, VECTORS, first), *right = VALUES(plan->across);
    for (uint32_t j = 0; j < plan->across; j++) {
      Array rows = at(rows_of(gemm->weights, n * stride), add(gemm->x, j * plan->width));
      right[j] = matrix_load(matrix_type(KIR_MATRIX_B, k, n), advance(rows, index), stride, COLUMN_MAJOR);
    }
    for (uint32_t i = 0; i < plan->down; i++) {
      Array tokens = at(rows_of(gemm->inputs, m * stride), add(gemm->y, i * plan->height));
      Value left = matrix_load(matrix_type(KIR_MATRIX_A, m, k), advance(tokens, index), stride, ROW_MAJOR);
      for (uint32_t j = 0; j < plan->across; j++) {
        Variable sum = gemm->sums[i * plan->across + j];
        set(sum, matrix_multiply_add(left, right[j], value_of(sum)));
      }
    }
  }
}

Launch gemm_matrices_kernel(Arena *arena, const KernelSpec *spec) {
  const Target *target = spec->env->target;
  return staged_gemm(
      arena, spec,
      &(GemmArithmetic){.slice_columns = SLICE_COLUMNS,
                        .input_vectors = VECTORS,
                        .line_vectors = VECTORS,
                        .padding = PADDING,
                        .lines_are_contiguous = true,
                        .worker_threads = target->subgroup_size,
                        .sum_type = matrix_type(KIR_MATRIX_SUM, target->matrix_m, target->matrix_n),
                        .sum_rows = target->matrix_n,
                        .sum_tokens = target->matrix_m,
                        .input_index = operand_index,
                        .stage_unit = stage_unit,
                        .stage_input = stage_input,
                        .multiply = multiply});
}
