#include "compiler/quant/codes.h"

Codes codes_new(Arena *arena, size_t count) {
  size_t runs = count / CODE_RUN;
  return (Codes){NEW(arena, uint8_t, count), NEW(arena, float, runs), NEW(arena, float, runs),
                 NEW(arena, float, runs), NEW(arena, float, runs)};
}

float code_level(const WeightFormat *format, uint32_t code) {
  if (format->levels == LEVELS_TABLE) return format->table[code];
  float step = (float)code - (float)format->zero;
  return format->levels == LEVELS_COMPANDED ? expand(step, (float)format->zero) : step;
}

void codes_widen(const WeightFormat *format, Codes codes, size_t runs, float *values) {
  for (size_t run = 0; run < runs; run++, values += CODE_RUN) {
    const uint8_t *own = codes.codes + run * CODE_RUN;
    float scale = codes.scales[run], offset = format->has_offsets ? codes.offsets[run] : 0, levels[CODE_RUN];
    if (format->levels == LEVELS_TABLE)
      for (size_t i = 0; i < CODE_RUN; i++) levels[i] = format->table[own[i]];
    else if (format->levels == LEVELS_COMPANDED)
      for (size_t i = 0; i < CODE_RUN; i++)
        levels[i] = expand((float)(own[i] - (int)format->zero), (float)format->zero);
    else
      for (size_t i = 0; i < CODE_RUN; i++) levels[i] = (float)(own[i] - (int)format->zero);
    for (size_t i = 0; i < CODE_RUN; i++) values[i] = levels[i] * scale + offset;
  }
}

uint8_t nearest_code(const WeightFormat *format, float level) {
  uint32_t code = 0, last = (1U << format->bits) - 1;
  if (format->levels != LEVELS_TABLE) {
    float zero = (float)format->zero;
    float place = (format->levels == LEVELS_COMPANDED ? compress(level, zero) : level) + zero;
    return (uint8_t)(place > 0 ? place < (float)last ? place + 0.5F : (float)last : 0);
  }
  for (uint32_t i = 0; i < last; i++) code += 2 * level > (float)(format->table[i] + format->table[i + 1]);
  return (uint8_t)code;
}
