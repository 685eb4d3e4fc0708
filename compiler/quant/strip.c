#include "compiler/quant/strip.h"

#include "compiler/base/half.h"
#include "compiler/base/numbers.h"

Strip *strip_new(Arena *arena, uint32_t most_columns) {
  size_t count = (size_t)STRIP_ROWS * round_up(most_columns, TILE_COLUMNS);
  Strip *strip = NEW(arena, Strip, 1);
  strip->arena = arena;
  strip->values = NEW(arena, float, count);
  strip->codes.codes = NEW(arena, uint8_t, count);
  strip->codes.scales = NEW(arena, float, count / CODE_RUN);
  strip->codes.offsets = NEW(arena, float, count / CODE_RUN);
  return strip;
}

void strip_begin(Strip *strip, const WeightFormat *format, uint32_t columns) {
  strip->format = format;
  strip->columns = columns;
  strip->width = round_up(columns, TILE_COLUMNS);
  memset(strip->is_padding, 0, sizeof strip->is_padding);
  memset(strip->importance, 0, sizeof strip->importance);
}

Codes strip_row_codes(const Strip *strip, size_t row) {
  size_t first = row * strip->width;
  return (Codes){strip->codes.codes + first, strip->codes.scales + first / CODE_RUN,
                 strip->codes.offsets + first / CODE_RUN};
}

void strip_quantize(Strip *strip) {
  if (strip->format->quantize) strip->format->quantize(strip);
  strip_avoid_subnormals(strip);
}

static void dequantize_run(const Strip *strip, size_t row, size_t run) {
  const WeightFormat *format = strip->format;
  Codes own = strip_row_codes(strip, row);
  const uint8_t *codes = own.codes + run * CODE_RUN;
  float *values = strip->values + row * strip->width + run * CODE_RUN;
  float scale = format->group ? own.scales[run] : 1, offset = format->has_offsets ? own.offsets[run] : 0;
  for (size_t i = 0; i < CODE_RUN; i++) {
    switch (format->levels) {
    case LEVELS_EVEN: values[i] = (float)(codes[i] - (int)format->zero) * scale + offset; break;
    case LEVELS_TABLE: values[i] = (float)format->table[codes[i]] * scale; break;
    case LEVELS_PALETTE: values[i] = strip->palettes[row % 2][codes[i]]; break;
    case LEVELS_F16: values[i] = round_to_half(values[i]);
    }
  }
}

void strip_dequantize(Strip *strip) {
  for (size_t row = 0; row < STRIP_ROWS; row++)
    for (size_t run = 0; run < strip->width / CODE_RUN; run++) dequantize_run(strip, row, run);
}
