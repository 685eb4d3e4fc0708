#include "compiler/kernels/operand.h"

#include "compiler/quant/format.h"

Value operand_index(uint32_t tiles, Value token, Value run) {
  Value tile = calc(token / 8 * tiles + run / 8, token, tiles, run),
        unit = calc(token % 8 * 4 + run / 2 % 4, token, run);
  return calc((tile * 2 + run % 2) * TILE_UNITS + unit, tile, run, TILE_UNITS, unit);
}

Value operand_word_index(uint32_t tiles, Value token, Value pair) {
  return mad(operand_index(tiles, token, quot(pair, 4)), 4, rem(pair, 4));
}

Value pack_quad(Value quad) {
  return vec2(pack_halves(vec2(part(quad, 0), part(quad, 1))),
              pack_halves(vec2(part(quad, 2), part(quad, 3))));
}

Value unpack_run(Value words, uint32_t half) {
  Value first = unpack_halves(part(words, 2 * half)), second = unpack_halves(part(words, 2 * half + 1));
  return vec4(part(first, 0), part(first, 1), part(second, 0), part(second, 1));
}

Value pack_run(Value low_quad, Value high_quad) {
  Value low = pack_quad(low_quad), high = pack_quad(high_quad);
  return vec4(part(low, 0), part(low, 1), part(high, 0), part(high, 1));
}
