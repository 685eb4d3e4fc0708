// Encoders that try several scales for each group, refit each by least squares, and keep the one with the
// least weighted error.
//
// A strip's 16 rows are searched side by side, as the lanes of a vector. No sum crosses lanes, so the result
// is the same at any vector width.
#include "compiler/base/arithmetic.h"
#include "compiler/quant/strip.h"

#include <math.h>

// Unrolled, this loop would no longer be one vector.
#define EACH_ROW(row) _Pragma("GCC unroll 1") for (size_t row = 0; row < STRIP_ROWS; row++)

#ifdef INGOT_SANITIZE // with a check on every access, the unrolled loops take a minute to compile
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

enum { MOST_COLUMNS = 32, TRIES_EACH_WAY = 4 };

typedef float PerRow[STRIP_ROWS];

// The same columns of every row.
typedef struct {
  size_t columns;
  float least, most; // code - zero
  PerRow values[MOST_COLUMNS], weights[MOST_COLUMNS];
  PerRow lowest, highest;
} Group;

// Large weights count for more than their error alone says: clipping them costs a model dearly.
INLINED void weigh_group(const Strip *strip, size_t first, Group *group) {
  PerRow mean = {0};
  for (size_t i = 0; i < group->columns; i++)
    EACH_ROW (row) mean[row] += fabsf(group->values[i][row]) * (1.0F / (float)group->columns);
  for (size_t i = 0; i < group->columns; i++)
    EACH_ROW (row) group->weights[i][row] = mean[row] + fabsf(group->values[i][row]);
  EACH_ROW (row)
    for (size_t i = 0; strip->importance[row] && i < group->columns; i++)
      group->weights[i][row] *= strip->importance[row][first + i];
}

INLINED void load_group(const Strip *strip, size_t first, Group *group) {
  // Rows are often a multiple of 4 KiB apart, so reading down a column would thrash one set of the cache.
  float rows[STRIP_ROWS][MOST_COLUMNS];
  EACH_ROW (row)
    memcpy(rows[row], strip->values + row * strip->width + first, group->columns * sizeof(float));
  for (size_t i = 0; i < group->columns; i++)
    EACH_ROW (row) group->values[i][row] = rows[row][i];
  EACH_ROW (row) group->lowest[row] = group->highest[row] = group->values[0][row];
  for (size_t i = 1; i < group->columns; i++) {
    EACH_ROW (row) {
      float value = group->values[i][row];
      group->lowest[row] = value < group->lowest[row] ? value : group->lowest[row];
      group->highest[row] = value > group->highest[row] ? value : group->highest[row];
    }
  }
}

// As code - zero.
INLINED float nearest_step(const Group *group, Levels levels, float value) {
  if (levels == LEVELS_COMPANDED) value = compress(value, -group->least);
  return nearest_whole(value, group->least, group->most);
}

// The code of the nearest level in the table, and that level.
INLINED int32_t nearest_in_table(float value, float *level) {
  int32_t code = 0, whole = (int32_t)IQ4_LEVELS[0];
  UNROLLED
  for (size_t i = 1; i < COUNT_OF(IQ4_LEVELS); i++) {
    int32_t above = value > (float)(IQ4_LEVELS[i - 1] + IQ4_LEVELS[i]) / 2;
    code += above;
    whole += -above & (IQ4_LEVELS[i] - IQ4_LEVELS[i - 1]);
  }
  *level = (float)whole;
  return code;
}

// 0 for a divisor that is 0, or far too small for f16.
INLINED float quotient(float dividend, float divisor) {
  bool usable = fabsf(divisor) > 1e-20F;
  return float_from_bits(select_bits(usable, float_bits(dividend / divisor), 0));
}

// The best fit so far, for each row. `gain` is how much of the weighted sum of squares it explains.
typedef struct {
  PerRow scale, offset, gain;
} Fit;

// Puts the largest magnitude at level `reach`, so the scale takes a sign and no level goes to waste.
INLINED void try_reach(const Group *restrict group, size_t columns, Levels levels, float reach, Fit *best) {
  EACH_ROW (row) {
    float largest = group->highest[row] > -group->lowest[row] ? group->highest[row] : group->lowest[row];
    float inverse = quotient(reach, largest), products = 0, squares = 0;
    UNROLLED
    for (size_t i = 0; i < columns; i++) {
      float scaled = group->values[i][row] * inverse, level = nearest_step(group, levels, scaled);
      if (levels == LEVELS_COMPANDED) level = expand(level, -group->least);
      if (levels == LEVELS_TABLE) nearest_in_table(scaled, &level);
      float weighted = group->weights[i][row] * level;
      products += weighted * group->values[i][row];
      squares += weighted * level;
    }
    float scale = quotient(products, squares), gain = scale * products;
    best->scale[row] =
        float_from_bits(select_bits(gain > best->gain[row], float_bits(scale), float_bits(best->scale[row])));
    best->gain[row] = gain > best->gain[row] ? gain : best->gain[row];
  }
}

// Spreads the values over `span` levels, centred on the format's.
INLINED void try_span(const Group *group, float span, Fit *best) {
  PerRow inverse, total = {0}, levels = {0}, squares = {0}, values = {0}, products = {0};
  EACH_ROW (row) inverse[row] = quotient(span, group->highest[row] - group->lowest[row]);
  for (size_t i = 0; i < group->columns; i++) {
    EACH_ROW (row) {
      float value = group->values[i][row] - group->lowest[row], weight = group->weights[i][row];
      float level = nearest_step(group, LEVELS_EVEN, value * inverse[row] + (group->most - span) / 2);
      total[row] += weight;
      levels[row] += weight * level;
      squares[row] += weight * level * level;
      values[row] += weight * value;
      products[row] += weight * level * value;
    }
  }
  EACH_ROW (row) {
    float mean = quotient(levels[row], total[row]), covariance = products[row] - mean * values[row];
    float variance = squares[row] - mean * levels[row];
    float scale = variance > 1e-4F * squares[row] ? quotient(covariance, variance) : 0;
    if (!(scale * covariance >= best->gain[row])) continue;
    best->gain[row] = scale * covariance;
    best->scale[row] = scale;
    best->offset[row] = group->lowest[row] + quotient(values[row], total[row]) - scale * mean;
  }
}

INLINED float within_half(float value) {
  return round_to_half(value > 65504 ? 65504 : value < -65504 ? -65504 : value);
}

INLINED void store_group(Strip *strip, size_t first, const Group *group, Levels levels, const Fit *fit) {
  EACH_ROW (row) {
    float scale = within_half(fit->scale[row]), offset = within_half(fit->offset[row]);
    float inverse = quotient(1, scale);
    size_t start = row * strip->width + first;
    const float *restrict values = strip->values + start;
    uint8_t *restrict codes = strip->codes.codes + start;
    for (size_t i = 0; i < group->columns; i++) {
      float scaled = (values[i] - offset) * inverse, level;
      codes[i] =
          (uint8_t)(levels == LEVELS_TABLE ? nearest_in_table(scaled, &level)
                                           : (int32_t)(nearest_step(group, levels, scaled) - group->least));
    }
    for (size_t run = start / CODE_RUN; run < (start + group->columns) / CODE_RUN; run++) {
      strip->codes.scales[run] = scale;
      strip->codes.offsets[run] = offset;
    }
  }
}

// Between one try and the next, in levels.
static float reach_step(const WeightFormat *format) {
  if (format->levels == LEVELS_TABLE) return 4;
  if (format->levels == LEVELS_COMPANDED) return format->bits == 3 ? 0.125F : 0.0625F;
  return format->has_offsets || format->bits == 3 ? 0.25F : 0.25F * (float)(format->bits - 3);
}

INLINED void search(Strip *strip, size_t columns, Levels levels, bool offsets) {
  const WeightFormat *format = strip->format;
  Group group = {columns, -(float)format->zero, (float)((1U << format->bits) - 1 - format->zero)};
  float step = reach_step(format);
  for (size_t first = 0; first < strip->width; first += columns) {
    Fit best = {0};
    load_group(strip, first, &group);
    weigh_group(strip, first, &group);
    for (int i = -TRIES_EACH_WAY; i <= TRIES_EACH_WAY; i++) {
      if (offsets)
        try_span(&group, group.most + (float)i * step, &best);
      else
        try_reach(&group, columns, levels, code_level(format, 0) + (float)i * step, &best);
    }
    store_group(strip, first, &group, levels, &best);
  }
}

WIDEST_VECTORS static void search_in_format(Strip *strip) {
  const WeightFormat *format = strip->format;
  if (format->has_offsets)
    search(strip, 32, LEVELS_EVEN, true);
  else if (format->levels == LEVELS_TABLE)
    search(strip, 32, LEVELS_TABLE, false);
  else if (format->levels == LEVELS_COMPANDED)
    search(strip, 32, LEVELS_COMPANDED, false);
  else if (format->group == 32)
    search(strip, 32, LEVELS_EVEN, false);
  else
    search(strip, 16, LEVELS_EVEN, false);
}

void quantize_by_search(Strip *strip) { search_in_format(strip); }
