// Formats whose scales and offsets are small multiples of two bases, which a row's superblock shares.
#include "compiler/base/half.h"
#include "compiler/base/numbers.h"
#include "compiler/quant/strip.h"

#include <math.h>

// The nearest base that a pack holds as zero, or as a normal f16 with room for normal multiples. `step` is
// what it is divided by there.
static float storable_base(const WeightFormat *format, float base, float step) {
  float least = format->superblock == GROUP_ROW ? 2 * HALF_LEAST_NORMAL : HALF_LEAST_NORMAL;
  float size = fminf(fmaxf(fabsf(base / step), least), HALF_MOST_FINITE);
  return base == 0 ? base : copysignf(round_to_half(size), base) * step;
}

int8_t nearest_multiple(const WeightFormat *format, float value, float base) {
  if (base == 0 || value == 0) return 0;
  float ratio = value / base;
  if (format->superblock == GROUP_ROW) {
    // Kernels form the scale in f16, so it is rounded up until it is normal.
    float least = sqrtf(HALF_LEAST_NORMAL / fabsf(base) / MULTIPLE_STEP) + 0.6F;
    ratio = copysignf(larger(sqrtf(fabsf(ratio) / MULTIPLE_STEP), least), ratio);
  }
  return (int8_t)nearest_whole(ratio, INT8_MIN, INT8_MAX);
}

float multiple_value(const WeightFormat *format, int8_t multiple, float base) {
  float value = base * (float)multiple;
  return format->superblock == GROUP_ROW ? value * (fabsf((float)multiple) * MULTIPLE_STEP) : value;
}

static void round_to_multiples(const WeightFormat *format, float *values, float *bases, size_t runs,
                               float step) {
  float base = storable_base(format, bases[0], step);
  for (size_t run = 0; run < runs; run++) {
    bases[run] = base;
    values[run] = multiple_value(format, nearest_multiple(format, values[run], base), base);
  }
}

// Moves the bases, then the scales and offsets, and then the codes, to the nearest that a pack can hold.
static void settle(const WeightFormat *format, Codes block, const float *values, size_t runs) {
  round_to_multiples(format, block.scales, block.scale_bases, runs, MULTIPLE_STEP * level_step(format));
  round_to_multiples(format, block.offsets, block.offset_bases, runs, MULTIPLE_STEP);
  for (size_t run = 0; run < runs; run++) {
    float inverse = block.scales[run] == 0 ? 0 : 1 / block.scales[run];
    for (size_t i = run * CODE_RUN; i < (run + 1) * CODE_RUN; i++)
      block.codes[i] = nearest_code(format, (values[i] - block.offsets[run]) * inverse);
  }
}

static void each_superblock(Strip *strip, void (*visit)(const WeightFormat *, Codes, float *, size_t)) {
  for (size_t row = 0; row < STRIP_ROWS; row++)
    for (uint32_t column = 0; column < strip->width; column += strip->format->superblock)
      visit(strip->format, codes_after(strip_row_codes(strip, row), column),
            strip->values + row * strip->width + column,
            smaller(strip->width - column, strip->format->superblock) / CODE_RUN);
}

static void share_bases(const WeightFormat *format, Codes block, float *values, size_t runs) {
  block.scale_bases[0] = largest_magnitude(block.scales, runs) / multiple_value(format, INT8_MAX, 1);
  block.offset_bases[0] = largest_magnitude(block.offsets, runs) / INT8_MAX;
  settle(format, block, values, runs);
}

void quantize_in_superblocks(Strip *strip) {
  quantize_by_search(strip);
  each_superblock(strip, share_bases);
}

static void choose_bases(const WeightFormat *format, Codes block, float *values, size_t runs) {
  float reach = 1.25F * largest_magnitude(values, runs * CODE_RUN) / INT8_MAX;
  float last =
      format->has_offsets ? code_level(format, (1U << format->bits) - 1) / 2 : -code_level(format, 0);
  float scale_base = storable_base(format, reach / last, MULTIPLE_STEP * level_step(format)),
        offset_base = storable_base(format, reach, MULTIPLE_STEP);
  for (size_t run = 0; run < runs; run++)
    block.scale_bases[run] = scale_base, block.offset_bases[run] = offset_base;
}

void strip_choose_bases(Strip *strip) {
  if (strip->format->superblock) each_superblock(strip, choose_bases);
}

static void mend_bases(const WeightFormat *format, Codes block, float *values, size_t runs) {
  if (storable_base(format, block.scale_bases[0], MULTIPLE_STEP * level_step(format)) ==
          block.scale_bases[0] &&
      storable_base(format, block.offset_bases[0], MULTIPLE_STEP) == block.offset_bases[0])
    return;
  codes_widen(format, block, runs, values);
  share_bases(format, block, values, runs);
}

void strip_avoid_subnormal_bases(Strip *strip) { each_superblock(strip, mend_bases); }
