// A strip on the host, on its way from f32 values through codes to a pack's bytes.
#pragma once

#include "compiler/quant/codes.h"
#include "compiler/quant/format.h"

typedef struct Strip {
  const WeightFormat *format;
  uint32_t columns, width; // before and after padding
  bool is_padding[STRIP_ROWS];
  float *values;                       // [STRIP_ROWS][width], within f16's range, padded with zeros
  const float *importance[STRIP_ROWS]; // what an error in each column costs, or NULL for the same in all

  // Scales, offsets and palettes hold values that f16 can. With superblocks, the bases do instead.
  Codes codes;
  float palettes[2][256];
  void *scratch; // the k-means encoder's
  Arena *arena;
} Strip;

// Has room for any format, and up to `most_columns`.
Strip *strip_new(Arena *arena, uint32_t most_columns);

// Sets the shape, and clears the importance.
void strip_begin(Strip *strip, const WeightFormat *format, uint32_t columns);

Codes strip_row_codes(const Strip *strip, size_t row);

// values -> codes
void strip_quantize(Strip *strip);

// Makes every scale and offset zero or a normal f16 in the pack. That changes only groups whose weights are
// all under about 2^-13, and offsets under 2^-14. strip_quantize ends with it.
void strip_avoid_subnormals(Strip *strip);

// What that does for a format with superblocks. It may overwrite the values.
void strip_avoid_subnormal_bases(Strip *strip);

// values -> bases, if the format has them. They leave room for the scales that error feedback may ask for.
void strip_choose_bases(Strip *strip);

// codes -> values, as the kernels decode them
void strip_dequantize(Strip *strip);

// codes -> bytes
void strip_pack(const Strip *strip, uint8_t *bytes);

// Between a superblock's scale or offset, and the byte that stands for it.
int8_t nearest_multiple(const WeightFormat *format, float value, float base);
float multiple_value(const WeightFormat *format, int8_t multiple, float base);

// The encoders.
void quantize_as_mlc(Strip *strip);
void quantize_as_mxfp4(Strip *strip);
void quantize_to_nearest(Strip *strip);
void quantize_by_search(Strip *strip);
void quantize_in_superblocks(Strip *strip);
void quantize_by_kmeans(Strip *strip);
