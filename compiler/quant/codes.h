// Quantized weights before they are laid out, as an encoder makes them or a checkpoint holds them.
#pragma once

#include "compiler/base/arithmetic.h"
#include "compiler/quant/format.h"

#include <math.h>

enum { CODE_RUN = 16 };

// A weight is level * scale + offset, where the format gives each code's level. Rows follow one another, and
// each is a whole number of runs. A scale or offset that covers several runs is repeated for each.
typedef struct {
  uint8_t *codes;          // one for each weight
  float *scales, *offsets; // one for each run
  // Likewise, in a format with superblocks: what the scale and the offset are multiples of.
  float *scale_bases, *offset_bases;
} Codes;

// Room for a whole number of runs.
Codes codes_new(Arena *arena, size_t count);

// What follows a whole number of runs.
static inline Codes codes_after(Codes codes, size_t count) {
  size_t runs = count / CODE_RUN;
  return (Codes){codes.codes + count, codes.scales + runs, codes.offsets + runs, codes.scale_bases + runs,
                 codes.offset_bases + runs};
}

// The levels of a companded format, by their step: code - zero. These two become vectors.
INLINED float expand(float step, float zero) {
  float x = step * (1 / zero);
  return x + x * fabsf(x);
}

// The inverse, but for an offset that makes the nearest whole step that of the nearest level.
INLINED float compress(float level, float zero) {
  return copysignf(sqrtf(fabsf(level) * (zero * zero) + (zero * zero - 1) / 4) - zero / 2, level);
}

// These three are for formats with scales.
float code_level(const WeightFormat *format, uint32_t code);
void codes_widen(const WeightFormat *format, Codes codes, size_t runs, float *values);
uint8_t nearest_code(const WeightFormat *format, float level);

// The levels of `iq4`, which are those of GGUF's IQ4_NL.
static const int8_t IQ4_LEVELS[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};

// Those of `mxfp4`: sixteen times the values of a 4-bit float, which has two zeros.
static const int8_t MXFP4_LEVELS[16] = {-96, -64, -48, -32, -24, -16, -8, 0, 0, 8, 16, 24, 32, 48, 64, 96};
