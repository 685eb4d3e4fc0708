// Encoders that take the scale from the largest magnitude, and round each weight to the nearest level.
#include "compiler/base/half.h"
#include "compiler/base/numbers.h"
#include "compiler/base/wide.h"
#include "compiler/quant/strip.h"

// Ties go to even.
static inline int32_t nearest_within(float value, int32_t least, int32_t most) {
  int32_t whole = (int32_t)(float_bits(value + 0x1.8p23F) - float_bits(0x1.8p23F));
  whole = whole < least ? least : whole;
  return whole > most ? most : whole;
}

// Follows MLC step by step, rounding to f16 after each operation.
WIDEST_VECTORS static void round_as_mlc(const float *restrict values, size_t count, uint8_t *restrict codes,
                                        float *restrict scales) {
  enum { GROUP = 32, ZERO = 7 };
  for (size_t first = 0; first < count; first += GROUP) {
    float scale = round_to_half(round_to_half(largest_magnitude(values + first, GROUP)) / ZERO);
    float divisor = scale > 0 ? scale : 1;
    for (size_t i = first; i < first + GROUP; i++) {
      float shifted = round_to_half(round_to_half(round_to_half(values[i]) / divisor) + ZERO);
      codes[i] = (uint8_t)nearest_within(shifted, 0, 2 * ZERO);
    }
    scales[first / CODE_RUN] = scales[first / CODE_RUN + 1] = scale;
  }
}

void quantize_as_mlc(Strip *strip) {
  round_as_mlc(strip->values, (size_t)STRIP_ROWS * strip->width, strip->codes.codes, strip->codes.scales);
}

// The scale is the least power of two that clips nothing, so values that were once MXFP4 come back exactly.
void quantize_as_mxfp4(Strip *strip) {
  size_t group = strip->format->group;
  for (size_t first = 0; first < (size_t)STRIP_ROWS * strip->width; first += group) {
    float largest = largest_magnitude(strip->values + first, group), scale = 0x1p-24F;
    while (largest > scale * (float)MXFP4_LEVELS[15]) scale *= 2;
    for (size_t i = first; i < first + group; i++)
      strip->codes.codes[i] = nearest_code(strip->format, strip->values[i] / scale);
    strip->codes.scales[first / CODE_RUN] = strip->codes.scales[first / CODE_RUN + 1] = scale;
  }
}

WIDEST_VECTORS static void round_group(const float *restrict values, size_t count, int32_t zero,
                                       uint8_t *restrict codes, float *restrict scales) {
  float scale = round_to_half(largest_magnitude(values, count) / (float)(zero - 1));
  float divisor = scale > 0 ? scale : 1;
  for (size_t i = 0; i < count; i++)
    codes[i] = (uint8_t)(nearest_within(values[i] / divisor, 1 - zero, zero - 1) + zero);
  for (size_t run = 0; run < count / CODE_RUN; run++) scales[run] = scale;
}

void quantize_to_nearest(Strip *strip) {
  size_t group = smaller(strip->format->group, strip->width);
  for (size_t first = 0; first < (size_t)STRIP_ROWS * strip->width; first += group)
    round_group(strip->values + first, group, (int32_t)strip->format->zero, strip->codes.codes + first,
                strip->codes.scales + first / CODE_RUN);
}
