// A strip's bytes: codes, multiples, scales and a palette, as far as it has them. decode.c reads them.
//
// Codes. A unit is `bits` words. Its 16 pairs of neighbouring columns, row by row, form two streams of bits:
// the even columns run through the words' low halves and the odd ones through their high halves, so that one
// mask yields a pair. A tile stores the first vector of all its units, then the second, and so on.
//
// Scales. A word has those of rows 2p and 2p + 1, divided by level_step, and is followed by a word of offsets
// if there are any. They are in the order of the units, which share one if it covers them both.
//
// With superblocks, those words have the bases, also divided by MULTIPLE_STEP, for each superblock and pair
// of rows. The multiples are bytes, 128 too large, in the order of the units. A word has two for row 2p and
// then two for row 2p + 1: those of a group's scale and offset, or else those of two groups' scales.
//
// Palette. A word for each code, with the even rows' level and then the odd rows'.
#include "compiler/base/half.h"
#include "compiler/base/numbers.h"
#include "compiler/quant/strip.h"

enum { UNIT_PAIRS = 16, MOST_WORDS = 16 };

static uint32_t two_halves(float low, float high) {
  return half_from_float(low) | (uint32_t)half_from_float(high) << 16;
}

// Always inlined, so that `bits` is a constant and the loop unrolls.
__attribute__((always_inline)) static inline void join_codes(const uint8_t *codes, size_t width,
                                                             uint32_t bits, uint32_t *words) {
  memset(words, 0, bits * sizeof *words);
#pragma GCC unroll 16
  for (uint32_t pair = 0; pair < UNIT_PAIRS; pair++) {
    const uint8_t *own = codes + pair / 8 * width + pair % 8 * 2;
    uint32_t both = own[0] | (uint32_t)own[1] << 16, word = pair * bits / 16, shift = pair * bits % 16;
    uint32_t fitting = shift + bits > 16 ? both & (0xffffU >> shift) * 0x10001U : both;
    words[word] |= fitting << shift;
    if (shift + bits > 16) words[word + 1] |= (both ^ fitting) >> (16 - shift);
  }
}

static void join_halves(const float *values, size_t width, uint32_t *words) {
  uint16_t halves[2 * UNIT_COLUMNS];
  for (size_t row = 0; row < 2; row++)
    for (size_t i = 0; i < UNIT_COLUMNS; i++)
      halves[row * UNIT_COLUMNS + i] = half_from_float(values[row * width + i]);
  memcpy(words, halves, sizeof halves);
}

__attribute__((always_inline)) static inline void pack_codes(const Strip *strip, uint32_t bits,
                                                             uint8_t *bytes) {
  for (size_t tile = 0; tile < strip->width / TILE_COLUMNS; tile++, bytes += TILE_UNITS * 4 * bits) {
    for (size_t unit = 0; unit < TILE_UNITS; unit++) {
      size_t first = unit / 4 * 2 * strip->width + tile * TILE_COLUMNS + unit % 4 * UNIT_COLUMNS;
      uint32_t words[MOST_WORDS];
      if (bits == 16)
        join_halves(strip->values + first, strip->width, words);
      else
        join_codes(strip->codes.codes + first, strip->width, bits, words);
      for (uint32_t word = 0; word < bits; word += vector_words(bits, word)) {
        size_t size = 4 * vector_words(bits, word);
        memcpy(bytes + word * 4 * TILE_UNITS + unit * size, words + word, size);
      }
    }
  }
}

// The run of a unit's even row, counting units from the strip's start.
static size_t even_run(const Strip *strip, size_t unit) {
  return unit % TILE_UNITS / 4 * 2 * (strip->width / CODE_RUN) + unit / TILE_UNITS * 4 + unit % 4;
}

// Writes those of run `even` and the run below it, times `factor`. Returns their end.
static uint8_t *put_scales(const Strip *strip, const float *scales, const float *offsets, size_t even,
                           float factor, uint8_t *bytes) {
  size_t odd = even + strip->width / CODE_RUN, size = strip->format->has_offsets ? 8 : 4;
  float steps = factor / level_step(strip->format);
  uint32_t words[] = {two_halves(scales[even] * steps, scales[odd] * steps),
                      size > 4 ? two_halves(offsets[even] * factor, offsets[odd] * factor) : 0};
  memcpy(bytes, words, size);
  return bytes + size;
}

static void pack_scales(const Strip *strip, uint8_t *bytes) {
  uint32_t group = strip->format->group, tiles = group == GROUP_ROW ? 1 : strip->width / TILE_COLUMNS;
  for (uint32_t unit = 0; unit < tiles * TILE_UNITS; unit += smaller(group / UNIT_COLUMNS, 4))
    bytes = put_scales(strip, strip->codes.scales, strip->codes.offsets, even_run(strip, unit), 1, bytes);
}

static void pack_bases(const Strip *strip, uint8_t *bytes) {
  for (size_t column = 0; column < strip->width; column += strip->format->superblock)
    for (size_t row = 0; row < STRIP_ROWS; row += 2)
      bytes = put_scales(strip, strip->codes.scale_bases, strip->codes.offset_bases,
                         (row * strip->width + column) / CODE_RUN, 1 / MULTIPLE_STEP, bytes);
}

static uint8_t biased_multiple(const WeightFormat *format, const float *values, const float *bases,
                               size_t run) {
  return (uint8_t)(128 + nearest_multiple(format, values[run], bases[run]));
}

static void pack_multiples(const Strip *strip, uint8_t *bytes) {
  const WeightFormat *format = strip->format;
  const Codes *codes = &strip->codes;
  for (uint32_t unit = 0; unit < strip->width / TILE_COLUMNS * TILE_UNITS;
       unit += units_per_multiples(format)) {
    for (size_t row = 0, run = even_run(strip, unit); row < 2; row++, run += strip->width / CODE_RUN) {
      *bytes++ = biased_multiple(format, codes->scales, codes->scale_bases, run);
      *bytes++ = format->has_offsets ? biased_multiple(format, codes->offsets, codes->offset_bases, run)
                                     : biased_multiple(format, codes->scales, codes->scale_bases,
                                                       run + format->group / CODE_RUN);
    }
  }
}

static void pack_palette(const Strip *strip, uint8_t *bytes) {
  for (size_t code = 0; code < 1U << strip->format->bits; code++) {
    uint32_t word = two_halves(strip->palettes[0][code], strip->palettes[1][code]);
    memcpy(bytes + code * sizeof word, &word, sizeof word);
  }
}

void strip_pack(const Strip *strip, uint8_t *bytes) {
  const WeightFormat *format = strip->format;
  StripLayout layout = strip_layout(format, strip->width / TILE_COLUMNS);
  switch (format->bits) {
  case 3: pack_codes(strip, 3, bytes); break;
  case 4: pack_codes(strip, 4, bytes); break;
  case 5: pack_codes(strip, 5, bytes); break;
  case 6: pack_codes(strip, 6, bytes); break;
  case 8: pack_codes(strip, 8, bytes); break;
  default: pack_codes(strip, 16, bytes);
  }
  if (format->superblock) pack_multiples(strip, bytes + layout.multiples);
  if (format->group) (format->superblock ? pack_bases : pack_scales)(strip, bytes + layout.scales);
  if (format_has_palette(format)) pack_palette(strip, bytes + layout.palette);
}
