// The GEMM in plain f32. A staged vector is four columns of one token, or two columns of two rows.
#include "compiler/kernels/gemm_staged.h"

enum { VECTORS = UNIT_COLUMNS / 4 };

// [pair of columns][pair of rows in a quad][quad]. A row is always in a vector's even parts or in its odd
// ones, so its sums can stay in the other bank of registers.
static Array staged_weights(const StagedGemm *gemm) { return rows_of(gemm->weights, 2, gemm->plan.rows / 4); }

static void stage_unit(const StagedGemm *gemm, Value row, Value index, const Unit *unit) {
  for (uint32_t quad = 0; quad < VECTORS; quad++) {
    Value even = unit_quad(unit, 0, 4 * quad), odd = unit_quad(unit, 1, 4 * quad);
    for (uint32_t i = 0; i < 4; i += 2) {
      Array pairs =
          at(staged_weights(gemm), mad(index, UNIT_COLUMNS / 2, 2 * quad + i / 2), quot(rem(row, 4), 2));
      store(pairs, quot(row, 4),
            bitcast(U32X4, vec4(part(even, i), part(odd, i), part(even, i + 1), part(odd, i + 1))));
    }
  }
}

static void stage_input(const StagedGemm *gemm, Value token, Value index, Value words) {
  for (uint32_t i = 0; i < 2; i++)
    store(at(inputs_by_vector(gemm), mad(index, 2, i)), token, bitcast(U32X4, unpack_run(words, i)));
}

// The slice's columns `first` and `first` + 1.
static void multiply_pair(const StagedGemm *gemm, Value slice, uint32_t first) {
  const GemmPlan *plan = &gemm->plan;
  Array weights = at(staged_weights(gemm), mad(slice, UNIT_COLUMNS / 2, first / 2)),
        inputs = at(inputs_by_vector(gemm), mad(slice, VECTORS, first / 4));
  Value *columns = VALUES(2 * plan->across);
  for (uint32_t across = 0; across < plan->across; across++) {
    Value quad = add(gemm->x, across * plan->width);
    Value low = bitcast(F32X4, load(at(weights, 0), quad)), high = bitcast(F32X4, load(at(weights, 1), quad));
    for (uint32_t i = 0; i < 4; i += 2)
      columns[2 * across + i / 2] = vec4(part(low, i), part(low, i + 1), part(high, i), part(high, i + 1));
  }
  // A vector's second pair is loaded anew. A driver that saw the same address would keep them all in
  // registers.
  Value y = first % 4 ? add(gemm->y, in_register(0)) : gemm->y;
  for (uint32_t down = 0; down < plan->down; down++) {
    Value x = bitcast(F32X4, load(inputs, add(y, down * plan->height)));
    for (uint32_t i = 0; i < 2; i++) {
      for (uint32_t across = 0; across < plan->across; across++) {
        Variable sum = gemm->sums[down * plan->across + across];
        set(sum, mad(columns[2 * across + i], part(x, first % 4 + i), sum));
      }
    }
  }
}

static void multiply(const StagedGemm *gemm, Value slice) {
  for (uint32_t column = 0; column < UNIT_COLUMNS; column += 2) multiply_pair(gemm, slice, column);
}

Launch gemm_scalar_kernel(Arena *arena, const KernelSpec *spec) {
  return staged_gemm(arena, spec,
                     &(GemmArithmetic){.slice_columns = UNIT_COLUMNS,
                                       .input_vectors = UNIT_COLUMNS / 8,
                                       .line_vectors = VECTORS,
                                       .worker_threads = 1,
                                       .sum_type = F32X4,
                                       .sum_rows = 4,
                                       .sum_tokens = 1,
                                       .input_index = operand_index,
                                       .stage_unit = stage_unit,
                                       .stage_input = stage_input,
                                       .multiply = multiply});
}
