#include "compiler/kernels/peak.h"

enum { THREADS = 128, CHAINS = 8, TURNS = 256 };

// Enough for a fifth of a millisecond on an H100, and little enough for the watchdog of a GPU that is a
// thousand times slower.
static uint32_t group_count(const Target *target) {
  if (target->solo_rows) return 64;
  return target->arithmetic == ARITHMETIC_SCALAR ? 6144 : 4096;
}

// The driver cannot drop work whose result might be stored.
static void keep(const KernelSpec *spec, Value word) {
  KIR_IF (eq(word, 0x9e3779b9U)) store(work_array(KIR_READ_WRITE, U32, spec->output), 0, word);
}

static Value mixed(Value words) {
  return bit_xor(bit_xor(part(words, 0), part(words, 1)), bit_xor(part(words, 2), part(words, 3)));
}

Launch peak_bandwidth_kernel(Arena *arena, const KernelSpec *spec) {
  enum { LOADS = 4 }; // in flight at once
  uint32_t groups = group_count(spec->env->target);
  kir_begin(arena, THREADS);
  Array weights = buffer_array(BINDING_WEIGHTS, KIR_READ_ONLY, U32X4, 0);
  Value end = parameter(PARAMETER_READ_END);
  Value own = mad(built_in(KIR_GROUP_X, groups), LOADS * THREADS, built_in(KIR_THREAD, THREADS));
  Variable seen = variable(0);
  KIR_FOR (first, add(parameter(PARAMETER_FIRST_READ), own), end, groups * LOADS * THREADS) {
    Value words = load(weights, first);
    for (uint32_t i = 1; i < LOADS; i++)
      words = bit_xor(words, load(weights, min(add(first, i * THREADS), sub(end, 1))));
    set(seen, bit_xor(seen, mixed(words)));
  }
  keep(spec, value_of(seen));
  return (Launch){kir_end(), {groups, 1, 1}};
}

// The operands come from a parameter, and the chains start apart, so that the driver can fold none of it.
Launch peak_arithmetic_kernel(Arena *arena, const KernelSpec *spec) {
  const Target *target = spec->env->target;
  uint32_t m = target->matrix_m, n = target->matrix_n, k = target->matrix_k;
  bool is_scalar = target->arithmetic == ARITHMETIC_SCALAR;
  kir_begin(arena, THREADS);
  Value thread = built_in(KIR_THREAD, THREADS), word = add(parameter(0), thread), left, right;
  if (is_scalar) {
    left = right = convert(KIR_F32, word);
  } else {
    Array operands = shared_array(U32X4, THREADS);
    store(operands, thread, vec4(word, word, word, word));
    barrier();
    left = matrix_load(matrix_type(KIR_MATRIX_A, m, k), operands, k / 8, ROW_MAJOR);
    right = matrix_load(matrix_type(KIR_MATRIX_B, k, n), operands, k / 8, COLUMN_MAJOR);
  }
  Variable sums[CHAINS];
  for (uint32_t i = 0; i < CHAINS; i++)
    sums[i] = variable(is_scalar ? vec4(4.0 * i, 4.0 * i + 1, 4.0 * i + 2, 4.0 * i + 3)
                                 : filled(matrix_type(KIR_MATRIX_SUM, m, n), i));
  KIR_FOR (turn, 0, TURNS, 1)
    for (uint32_t i = 0; i < CHAINS; i++)
      set(sums[i],
          is_scalar ? mad(sums[i], left, right) : matrix_multiply_add(left, right, value_of(sums[i])));
  Value total = value_of(0);
  for (uint32_t i = 0; i < CHAINS; i++)
    total = bit_xor(total, is_scalar ? mixed(bitcast(U32X4, sums[i])) : bitcast(U32, part(sums[i], 0)));
  keep(spec, total);
  return (Launch){kir_end(), {group_count(target), 1, 1}};
}

double peak_arithmetic_flops(const Target *target) {
  double each = target->arithmetic == ARITHMETIC_SCALAR
                    ? 4
                    : (double)target->matrix_m * target->matrix_n * target->matrix_k / target->subgroup_size;
  return 2 * each * CHAINS * TURNS * THREADS * group_count(target);
}
