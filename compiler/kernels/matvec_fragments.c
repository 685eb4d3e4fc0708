// A matvec's arithmetic on tensor cores: weights are the A fragment, and the rows of input are B's columns.
//
// The residual stream can be too large or too small for f16 until it is normed, and the norm is known only
// after the barrier. So each team divides its slice by about that slice's own length, and multiplies its sums
// by it again.
#include "compiler/base/half.h"
#include "compiler/kernels/fragment.h"
#include "compiler/kernels/matvec.h"

typedef struct {
  Value length, inverse;
} SliceScale;

static SliceScale slice_scale(Value squares) {
  Value floored = add(squares, 1e-30), inverse = rsqrt_of(floored);
  return (SliceScale){mul(floored, inverse), inverse};
}

static MatvecInput new_input(const Matvec *matvec, uint32_t turns) {
  MatvecInput input = {
      .fragments = VALUES(4 * turns), .sums = VALUES(matvec->strips), .rescale = value_of(1.0)};
  for (uint32_t strip = 0; strip < matvec->strips; strip++) input.sums[strip] = filled(F32X4, 0);
  return input;
}

// `sums`, plus what a tile would give if its even pairs held one number, and its odd pairs another.
static Value add_constants(const Target *target, float even, float odd, Value inputs, Value sums) {
  if (even == 0) return sums;
  Value first = value_of(half_from_float(even) * 0x10001U),
        second = value_of(half_from_float(odd) * 0x10001U);
  return fragment_multiply(target, fragment_a(target, vec4(first, second, first, second)), inputs, sums);
}

// One B can serve an even step and an odd one, if those are summed apart: each sum is then right in its own
// columns. That halves the work on the input, but takes more registers for each strip.
static bool sums_steps_apart(const Matvec *matvec) { return matvec->rows == 1 && matvec->strips <= 2; }

// A single row would leave seven of B's columns idle, and have eight lanes load the same inputs. Instead,
// column 4h + s has the inputs of step s in half h of the tile, and zeros elsewhere. Each lane loads one pair
// of them. Its sums then belong to the half whose scales it holds, so weights can go in unscaled.
// Where every unit has its own scale, column 2t + s has the inputs of unit t in steps s and s + 2.
static void spread_turn(const Matvec *matvec, MatvecInput *input, uint32_t turn, Value pair) {
  const Target *target = matvec->projection->env->target;
  const WeightFormat *format = matvec->projection->matrix.format;
  uint32_t units = format->group == UNIT_COLUMNS ? 1 : 2;    // that go with a scale
  uint32_t steps = sums_steps_apart(matvec) ? 2 : 2 * units; // that are spread together
  Value word = pack_halves(pair), partner = shuffle_xor(word, 16), column = quot(matvec->lane, 4);
  Value unbiased = fragment_sum(target, filled(F32X4, 0)), totals = unbiased;
  for (uint32_t first = 0; first < 4; first += steps) {
    Value holder = bit_or(bit_and(matvec->lane, ~8U), 4 * first);
    Value words =
        units == 1 ? vec2(shuffle(word, holder), shuffle(word, bit_xor(holder, 16))) : vec2(word, partner);
    Value own_step = sub(column, mad(quot(rem(matvec->lane, 4), units), 2 * units, first % (2 * units)));
    Value all_steps = fragment_b(target, choose(lt(own_step, steps), words, 0));
    for (uint32_t step = 0; step < steps; step++)
      input->fragments[4 * turn + first + step] =
          sums_steps_apart(matvec) ? all_steps : fragment_b(target, choose(eq(own_step, step), words, 0));
    unbiased = add_constants(target, -pair_bias(format, 0), -pair_bias(format, 1), all_steps, unbiased);
    if (format->has_offsets) totals = add_constants(target, 1, 1, all_steps, totals);
  }
  input->unbiased[turn] = unbiased;
  input->totals[turn] = fragment_values(totals);
}

MatvecInput matvec_input_of_pairs(const Matvec *matvec, Value first_turn, uint32_t turns, const Value *pairs,
                                  const Value *gains) {
  MatvecInput input = new_input(matvec, turns);
  input.unbiased = VALUES(turns);
  input.totals = VALUES(turns);
  Value *values = VALUES(turns), squared = filled(F32X2, 0);
  for (uint32_t turn = 0; turn < turns; turn++) {
    values[turn] = matvec_unless_past_end(matvec, add(first_turn, turn), pairs[turn]);
    squared = mad(values[turn], values[turn], squared);
  }
  if (projection_has_norm(matvec->projection)) {
    // The largest lane's share will do for a length, and a maximum of integers is one instruction.
    Value own = sum_of_parts(squared);
    SliceScale scale = slice_scale(bitcast(F32, subgroup_reduce(KIR_MAX, bitcast(U32, own))));
    set(matvec->squares, add(matvec->squares, lanes_reduce(KIR_ADD, 32, own)));
    for (uint32_t turn = 0; turn < turns; turn++)
      values[turn] = mul(mul(values[turn], gains[turn]), scale.inverse);
    input.rescale = scale.length;
  }
  for (uint32_t turn = 0; turn < turns; turn++) spread_turn(matvec, &input, turn, values[turn]);
  return input;
}

static MatvecInput input_of_one_row(const Matvec *matvec, Value first_turn, uint32_t turns) {
  Value *pairs = VALUES(turns), *gains = VALUES(turns);
  for (uint32_t turn = 0; turn < turns; turn++) {
    pairs[turn] = matvec_load_pair(matvec, add(first_turn, turn));
    gains[turn] = matvec_pair_gains(matvec, add(first_turn, turn));
  }
  return matvec_input_of_pairs(matvec, first_turn, turns, pairs, gains);
}

static MatvecInput input_of_operand(const Matvec *matvec, Value first_turn, uint32_t turns) {
  MatvecInput input = new_input(matvec, turns);
  for (uint32_t turn = 0; turn < turns; turn++) {
    Value runs[2];
    matvec_load_runs(matvec, quot(matvec->lane, 4), add(first_turn, turn), runs);
    for (uint32_t step = 0; step < 4; step++)
      input.fragments[4 * turn + step] =
          fragment_of_run(matvec->projection->env->target, runs[step / 2], step % 2);
  }
  return input;
}

// Two neighbouring lanes load their eight quads by turns, so that each load takes whole sectors of memory.
// This gives each lane its own four.
static void trade_quads(const Matvec *matvec, Value quads[4]) {
  Value is_even = eq(rem(matvec->lane, 2), 0), loaded[4] = {quads[0], quads[1], quads[2], quads[3]};
  for (uint32_t i = 0; i < 2; i++) {
    Value traded = shuffle_xor(choose(is_even, loaded[2 + i], loaded[i]), 1);
    quads[2 * i] = choose(is_even, loaded[i], traded);
    quads[2 * i + 1] = choose(is_even, traded, loaded[2 + i]);
  }
}

static MatvecInput input_of_residual(const Matvec *matvec, Value first_turn, uint32_t turns) {
  MatvecInput input = new_input(matvec, turns);
  Value squared = filled(F32X4, 0), *quads = input.fragments, lane = matvec->lane;
  for (uint32_t i = 0; i < 4 * turns; i++)
    quads[i] = matvec_load_residual(matvec, quot(lane, 4), add(first_turn, i / 4),
                                    add(calc(lane % 4 / 2 * 8 + lane % 2, lane), i % 4 * 2), &squared);
  Value squares = lanes_reduce(KIR_ADD, 4, sum_of_parts(squared));
  set(matvec->squares, add(matvec->squares, squares));
  SliceScale scale = slice_scale(squares);
  for (uint32_t i = 0; i < 4 * turns; i++) quads[i] = pack_quad(mul(quads[i], scale.inverse));
  for (uint32_t turn = 0; turn < turns; turn++) trade_quads(matvec, &quads[4 * turn]);
  for (uint32_t i = 0; i < 4 * turns; i++)
    input.fragments[i] = fragment_b(matvec->projection->env->target, quads[i]);
  // A lane supplies row g, but its sums are those of rows 2t and 2t + 1.
  Value even = shuffle(scale.length, mul(rem(matvec->lane, 4), 8));
  Value odd = shuffle(scale.length, mad(rem(matvec->lane, 4), 8, 4));
  input.rescale = vec4(even, odd, even, odd);
  return input;
}

void matvec_multiply(const Matvec *matvec, uint32_t strip, const MatvecInput *input, uint32_t turn,
                     const Unit *unit) {
  const Target *target = matvec->projection->env->target;
  const WeightFormat *format = matvec->projection->matrix.format;
  bool biased = input->unbiased != NULL;
  uint32_t odd = sums_steps_apart(matvec);
  Value start = biased ? input->unbiased[turn] : fragment_sum(target, filled(F32X4, 0)),
        sums[2] = {start, start};
  for (uint32_t step = 0; step < 4; step++) {
    Value weights = fragment_of_weights(target, biased ? unit_biased_pair : unit_weight_pair, unit, step);
    sums[step & odd] =
        fragment_multiply(target, weights, input->fragments[4 * turn + step], sums[step & odd]);
  }
  Value products = vec4(part(sums[0], 0), part(sums[odd], 1), part(sums[0], 2), part(sums[odd], 3));
  Value scales = biased && format->group ? fragment_by_row(unit_pair_scales(unit)) : value_of(1.0);
  input->sums[strip] = mad(products, scales, input->sums[strip]);
  if (biased && format->has_offsets)
    input->sums[strip] =
        mad(input->totals[turn], fragment_by_row(unit_pair_offsets(unit)), input->sums[strip]);
}

void matvec_add_input(const Matvec *matvec, const MatvecInput *input) {
  for (uint32_t strip = 0; strip < matvec->strips; strip++)
    set(matvec->sums[strip], mad(input->sums[strip], input->rescale, matvec->sums[strip]));
}

void matvec_add_with_fragments(const Matvec *matvec, Value first_turn, uint32_t turns, const Unit *units) {
  MatvecInput input = matvec->rows == 1                         ? input_of_one_row(matvec, first_turn, turns)
                      : projection_has_norm(matvec->projection) ? input_of_residual(matvec, first_turn, turns)
                                                                : input_of_operand(matvec, first_turn, turns);
  for (uint32_t i = 0; i < matvec->strips * turns; i++)
    matvec_multiply(matvec, i / turns, &input, i % turns, &units[i]);
  matvec_add_input(matvec, &input);
}
