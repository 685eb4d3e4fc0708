// Vulkan and WebGPU let a driver read a subnormal f16 as zero, which for a scale would erase its group.
#include "compiler/base/half.h"
#include "compiler/quant/strip.h"

#include <math.h>

static void rescale_run(Strip *strip, size_t run, float scale) {
  float ratio = strip->codes.scales[run] / scale;
  uint8_t *codes = strip->codes.codes + run * CODE_RUN;
  for (size_t i = 0; i < CODE_RUN; i++)
    codes[i] = nearest_code(strip->format, code_level(strip->format, codes[i]) * ratio);
  strip->codes.scales[run] = scale;
}

void strip_avoid_subnormals(Strip *strip) {
  const WeightFormat *format = strip->format;
  if (format->superblock) {
    strip_avoid_subnormal_bases(strip);
    return;
  }
  size_t runs = format->group ? (size_t)STRIP_ROWS * strip->width / CODE_RUN : 0;
  // Narrow codes that a wider format took over can also have too large a scale.
  float least = HALF_LEAST_NORMAL * level_step(format), most = HALF_MOST_FINITE * level_step(format);
  for (size_t run = 0; run < runs; run++) {
    float scale = strip->codes.scales[run], size = fabsf(scale), *offset = &strip->codes.offsets[run];
    if ((size > 0 && size < least) || size > most)
      rescale_run(strip, run, copysignf(size < least ? least : most, scale));
    if (format->has_offsets && fabsf(*offset) < HALF_LEAST_NORMAL)
      *offset = fabsf(*offset) < HALF_LEAST_NORMAL / 2 ? 0 : copysignf(HALF_LEAST_NORMAL, *offset);
  }
}
