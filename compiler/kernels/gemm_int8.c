// The GEMM on dot products of four bytes. Weights have the levels of unit_bytes, and inputs are first rounded
// to int8 in *blocks* of 32 columns, each with a scale of its own.
#include "compiler/kernels/gemm_staged.h"

#include "compiler/base/half.h"

// A token's block is two vectors of bytes, and then one of f32: its scale, INTEGER_BIAS times minus that,
// and the sum of its values.
enum { BLOCK_COLUMNS = 32, BYTE_VECTORS = 2, BLOCK_VECTORS = 3, QUANTIZE_THREADS = 128 };

static uint32_t block_count(uint32_t tiles) { return tiles * TILE_COLUMNS / BLOCK_COLUMNS; }

// The input is [token / 8][block][vector][token % 8].
static Value input_index(uint32_t tiles, Value token, Value index) {
  uint32_t length = block_count(tiles) * BLOCK_VECTORS;
  return calc((token / 8 * length + index) * 8 + token % 8, token, length, index);
}

// Adds to a sum that started as the bits of INTEGER_BIAS.
static Value add_products(Value a, Value b, Value sum) {
  for (uint32_t i = 0; i < 4; i++) sum = dot_bytes(part(a, i), part(b, i), sum);
  return sum;
}

static Value empty_sum(void) { return value_of(float_bits(INTEGER_BIAS)); }

// Magnitudes are compared as integers, so that a NaN is the largest and reaches the result.
static Value block_peak(const Value *values) {
  Value peak = value_of(0);
  for (uint32_t i = 0; i < BLOCK_COLUMNS; i++)
    peak = max(peak, bit_and(bitcast(U32, values[i]), 0x7fffffffU));
  return bitcast(F32, max(peak, float_bits(0x1p-24F)));
}

Launch quantize_operand_kernel(Arena *arena, const KernelSpec *spec) {
  uint32_t tiles = spec->matrix.tiles, groups = divide_up(8 * block_count(tiles), QUANTIZE_THREADS);
  kir_begin(arena, QUANTIZE_THREADS);
  Value index = mad(built_in(KIR_GROUP_X, groups), QUANTIZE_THREADS, built_in(KIR_THREAD, QUANTIZE_THREADS));
  Value token = mad(built_in(KIR_GROUP_Y, 0), 8, rem(index, 8)), block = quot(index, 8);
  return_if(either(ge(token, control_word(CONTROL_ROWS)), ge(block, block_count(tiles))));

  Value values[BLOCK_COLUMNS];
  for (uint32_t i = 0; i < BLOCK_COLUMNS / 8; i++) {
    Value words = load(work_array(KIR_READ_ONLY, U32X4, spec->input),
                       operand_index(tiles, token, mad(block, BLOCK_COLUMNS / 8, i)));
    for (uint32_t j = 0; j < 8; j++) values[8 * i + j] = part(unpack_halves(part(words, j / 2)), j % 2);
  }
  // Without its last bits, the scale has an exact product with INTEGER_BIAS.
  Value scale = bitcast(F32, bit_and(bitcast(U32, mul(block_peak(values), 1.0 / 127)), ~3U));
  Value inverse = quot(1.0, scale), total = empty_sum();

  Array output = rows_of(advance(work_array(KIR_READ_WRITE, U32X4, spec->output),
                                 input_index(tiles, token, mul(block, BLOCK_VECTORS))),
                         8);
  for (uint32_t i = 0; i < BYTE_VECTORS; i++) {
    Value bytes = round_to_bytes(&values[i * UNIT_COLUMNS], inverse);
    total = add_products(bytes, filled(U32X4, 0x01010101), total);
    store(at(output, i), 0, bytes);
  }
  Value bias = mul(scale, -INTEGER_BIAS);
  store(at(output, BYTE_VECTORS), 0,
        bitcast(U32X4, vec4(scale, bias, mad(bitcast(F32, total), scale, bias), 0.0)));
  return (Launch){kir_end(), {groups, divide_up(spec->rows, 8), 1}};
}

// A staged block of weights is [vector][row % 4][row / 4], with two vectors of bytes for each row. In place
// of the third, each unit has its two scales and its two offsets.
static Array staged_block(const StagedGemm *gemm, Value block) {
  return at(rows_of(gemm->weights, BLOCK_VECTORS, 4, gemm->plan.rows / 4), block);
}

static Array unit_factors(Array block, Value unit, Value pair_in_quad) {
  return at(block, BYTE_VECTORS, mad(unit, 2, pair_in_quad));
}

static void stage_unit(const StagedGemm *gemm, Value row, Value index, const Unit *unit) {
  Array block = staged_block(gemm, quot(index, BYTE_VECTORS));
  Value own = rem(index, BYTE_VECTORS), offsets[2];
  for (uint32_t i = 0; i < 2; i++) {
    store(at(block, own, add(rem(row, 4), i)), quot(row, 4), unit_bytes(unit, i));
    offsets[i] = unit->format->has_offsets ? unit_offset(unit, i) : value_of(0.0);
  }
  store(unit_factors(block, own, quot(rem(row, 4), 2)), quot(row, 4),
        bitcast(U32X4, vec4(unit_byte_scale(unit, 0), unit_byte_scale(unit, 1), offsets[0], offsets[1])));
}

static void stage_input(const StagedGemm *gemm, Value token, Value index, Value words) {
  store(at(inputs_by_vector(gemm), index), token, words);
}

// A block of four rows.
typedef struct {
  Value bytes[BYTE_VECTORS][4];
  Value scales[BYTE_VECTORS], offsets; // f32x4
} Rows;

static Rows load_rows(Array block, Value quad) {
  Rows rows;
  for (uint32_t unit = 0; unit < BYTE_VECTORS; unit++) {
    for (uint32_t i = 0; i < 4; i++) rows.bytes[unit][i] = load(at(block, unit, i), quad);
    Value low = bitcast(F32X4, load(unit_factors(block, value_of(unit), value_of(0)), quad)),
          high = bitcast(F32X4, load(unit_factors(block, value_of(unit), value_of(1)), quad));
    rows.scales[unit] = vec4(part(low, 0), part(low, 1), part(high, 0), part(high, 1));
    if (unit == 0) rows.offsets = vec4(part(low, 2), part(low, 3), part(high, 2), part(high, 3));
  }
  return rows;
}

static Value add_block(const WeightFormat *format, const Rows *rows, const Value block[BLOCK_VECTORS],
                       Value sum) {
  Value factors = bitcast(F32X4, block[BYTE_VECTORS]);
  uint32_t per_scale = smaller(format->group / UNIT_COLUMNS, BYTE_VECTORS);
  for (uint32_t first = 0; first < BYTE_VECTORS; first += per_scale) {
    Value dots[4];
    for (uint32_t row = 0; row < 4; row++) {
      dots[row] = empty_sum();
      for (uint32_t i = first; i < first + per_scale; i++)
        dots[row] = add_products(rows->bytes[i][row], block[i], dots[row]);
    }
    Value scaled = mad(bitcast(F32X4, vector(4, dots)), part(factors, 0), part(factors, 1));
    sum = mad(scaled, rows->scales[first], sum);
  }
  return format->has_offsets ? mad(rows->offsets, part(factors, 2), sum) : sum;
}

static void multiply(const StagedGemm *gemm, Value slice) {
  const GemmPlan *plan = &gemm->plan;
  Rows *rows = NEW(kir_arena(), Rows, plan->across);
  for (uint32_t i = 0; i < plan->across; i++)
    rows[i] = load_rows(staged_block(gemm, slice), add(gemm->x, i * plan->width));
  for (uint32_t down = 0; down < plan->down; down++) {
    Value block[BLOCK_VECTORS];
    for (uint32_t i = 0; i < BLOCK_VECTORS; i++)
      block[i] =
          load(at(inputs_by_vector(gemm), mad(slice, BLOCK_VECTORS, i)), add(gemm->y, down * plan->height));
    for (uint32_t across = 0; across < plan->across; across++) {
      Variable sum = gemm->sums[down * plan->across + across];
      set(sum, add_block(gemm->projection.matrix.format, &rows[across], block, value_of(sum)));
    }
  }
}

Launch gemm_int8_kernel(Arena *arena, const KernelSpec *spec) {
  return staged_gemm(arena, spec,
                     &(GemmArithmetic){.slice_columns = BLOCK_COLUMNS,
                                       .input_vectors = BLOCK_VECTORS,
                                       .line_vectors = BLOCK_VECTORS,
                                       .worker_threads = 1,
                                       .sum_type = F32X4,
                                       .sum_rows = 4,
                                       .sum_tokens = 1,
                                       .input_index = input_index,
                                       .stage_unit = stage_unit,
                                       .stage_input = stage_input,
                                       .multiply = multiply});
}
