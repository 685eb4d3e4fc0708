// A block of MXFP4 is 32 floats of 4 bits, and an exponent of 8 bits for them all.
#pragma once

#include "compiler/quant/codes.h"

#include <math.h>

enum { MXFP4_BLOCK = 32 };

// Turns a block's floats, which `codes` holds one to a byte, into those of the `mxfp4` format.
static inline void mxfp4_convert(uint8_t exponent, Codes codes) {
  for (int i = 0; i < MXFP4_BLOCK; i++)
    codes.codes[i] = (uint8_t)(codes.codes[i] & 8 ? 15 - codes.codes[i] : 8 + codes.codes[i]);
  for (int run = 0; run < MXFP4_BLOCK / CODE_RUN; run++) {
    codes.scales[run] = ldexpf(1.0F / 16, exponent - 127);
    codes.offsets[run] = 0;
  }
}
