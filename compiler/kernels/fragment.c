#include "compiler/kernels/fragment.h"

static bool emulated(const Target *target) { return target->arithmetic == ARITHMETIC_EMULATED; }

static Value from_words(const Target *target, KirType type, Value words) {
  if (emulated(target)) return words;
  Value matrix = filled(type, 0);
  for (uint32_t i = 0; i < type_of(words).lanes; i++) {
    Value pair = bitcast(F16X2, part(words, i));
    matrix = with_part(with_part(matrix, 2 * i, part(pair, 0)), 2 * i + 1, part(pair, 1));
  }
  return matrix;
}

Value fragment_a(const Target *target, Value words) {
  return from_words(target, matrix_type(KIR_MATRIX_A, 16, 16), words);
}

Value fragment_b(const Target *target, Value words) {
  return from_words(target, matrix_type(KIR_MATRIX_B, 16, 8), words);
}

Value fragment_sum(const Target *target, Value values) {
  if (emulated(target)) return values;
  Value matrix = filled(matrix_type(KIR_MATRIX_SUM, 16, 8), 0);
  for (uint32_t i = 0; i < 4; i++) matrix = with_part(matrix, i, part(values, i));
  return matrix;
}

Value fragment_values(Value sum) { return vec4(part(sum, 0), part(sum, 1), part(sum, 2), part(sum, 3)); }

Value fragment_by_row(Value pair) { return vec4(part(pair, 0), part(pair, 0), part(pair, 1), part(pair, 1)); }

static Value multiply_by_shuffles(Value a, Value b, Value start) {
  Value lane = built_in(KIR_LANE, 32);
  Variable sum = variable(start);
  KIR_FOR (t, 0, 4, 1) {
    Value rows = shuffle(a, add(bit_and(lane, 28), t)), products[4];
    for (uint32_t column = 0; column < 2; column++) {
      Value words = shuffle(b, mad(rem(lane, 4), 8, add(t, 4 * column)));
      Value right = unpack_run(words, 0);
      for (uint32_t half = 0; half < 2; half++)
        products[2 * half + column] = sum_of_parts(mul(unpack_run(rows, half), right));
    }
    set(sum, add(sum, vector(4, products)));
  }
  return value_of(sum);
}

Value fragment_multiply(const Target *target, Value a, Value b, Value sum) {
  return emulated(target) ? multiply_by_shuffles(a, b, sum) : matrix_multiply_add(a, b, sum);
}

Value fragment_of_weights(const Target *target, PairDecoder *decode, const Unit *unit, uint32_t step) {
  Value words[4];
  for (uint32_t i = 0; i < 4; i++) words[i] = decode(unit, i / 2, 2 * step + i % 2);
  return fragment_a(target, vector(4, words));
}

Value fragment_of_run(const Target *target, Value run, uint32_t half) {
  return fragment_b(target, vec2(part(run, 2 * half), part(run, 2 * half + 1)));
}

Value run_across(const Value words[4]) {
  Value across[4];
  for (uint32_t i = 0; i < 4; i++) {
    Value first = bitcast(F16X2, words[i % 2 * 2]), second = bitcast(F16X2, words[i % 2 * 2 + 1]);
    across[i] = bitcast(U32, vec2(part(first, i / 2), part(second, i / 2)));
  }
  return vector(4, across);
}
