#include "compiler/quant/decode.h"

#include "compiler/base/half.h"
#include "compiler/base/numbers.h"

// The strip's bytes from `offset` on, as vectors of `lanes` words.
static Array strip_array(StripAddress strip, uint32_t lanes, uint32_t offset) {
  Array array = buffer_array(strip.binding, strip.access, (KirType){KIR_U32, (uint8_t)lanes}, offset);
  return advance(array, mul(strip.start, 4 / lanes));
}

Unit unit_load(const WeightFormat *format, StripAddress strip, Value tile, Value unit) {
  StripLayout layout = strip_layout(format, strip.tiles);
  Unit loaded = {format};
  for (uint32_t word = 0, index = 0, lanes; word < format->bits; word += lanes) {
    lanes = vector_words(format->bits, word);
    loaded.parts[index++] = load(strip_array(strip, lanes, word * 4 * TILE_UNITS),
                                 mad(tile, TILE_UNITS * format->bits / lanes, unit));
  }
  Value index = mad(tile, TILE_UNITS, unit), row_pair = quot(unit, 4);
  Array scales = strip_array(strip, format->has_offsets ? 2 : 1, layout.scales);
  if (format->superblock) {
    Value superblock =
        format->superblock == GROUP_ROW ? value_of(0) : quot(tile, format->superblock / TILE_COLUMNS);
    loaded.parts[UNIT_SCALES] = load(scales, mad(superblock, STRIP_ROWS / 2, row_pair));
    loaded.parts[UNIT_MULTIPLES] =
        load(strip_array(strip, 1, layout.multiples), quot(index, units_per_multiples(format)));
    if (!format->has_offsets)
      loaded.parts[UNIT_MULTIPLE_SHIFT] = mul(rem(quot(unit, format->group / UNIT_COLUMNS), 2), 8);
  } else if (format->group) {
    loaded.parts[UNIT_SCALES] =
        load(scales, format->group == GROUP_ROW ? row_pair : quot(index, format->group / UNIT_COLUMNS));
  } else if (format_has_palette(format)) {
    loaded.words = buffer_array(strip.binding, strip.access, U32, 0);
    loaded.parts[UNIT_PALETTE] = mad(strip.start, 4, layout.palette / 4);
  }
  return loaded;
}

static Value code_word(const Unit *unit, uint32_t index) {
  const Value *holder = unit->parts;
  for (; index >= type_of(*holder).lanes; holder++) index -= type_of(*holder).lanes;
  return part(*holder, index);
}

// A pair's codes, `place` bits up in each half of a word and merged with `rest`.
static Value place_pair(const Unit *unit, uint32_t row, uint32_t pair, uint32_t place, Value rest) {
  uint32_t bits = unit->format->bits, first = (row * 8 + pair) * bits, shift = first % 16;
  uint32_t low_bits = smaller(bits, 16 - shift), low_mask = ((1U << low_bits) - 1) * 0x10001U;
  Value word = code_word(unit, first / 16);
  Value moved = shift >= place ? shr(word, shift - place) : shl(word, place - shift);
  Value placed = bit_or(bit_and(moved, low_mask << place), rest);
  if (low_bits == bits) return placed;
  uint32_t high_mask = ((1U << bits) - 1) * 0x10001U - low_mask;
  return bit_or(bit_and(shl(code_word(unit, first / 16 + 1), low_bits + place), high_mask << place), placed);
}

// A word that has a column's code in it, `*place` bits up and among other bits.
static Value find_code(const Unit *unit, uint32_t row, uint32_t column, uint32_t *place) {
  uint32_t bits = unit->format->bits, first = (row * 8 + column / 2) * bits;
  bool straddles = first % 16 + bits > 16;
  *place = straddles ? 0 : first % 16;
  return shr(straddles ? place_pair(unit, row, column / 2, 0, value_of(0)) : code_word(unit, first / 16),
             column % 2 * 16);
}

static Value palette_entry(const Unit *unit, uint32_t row, uint32_t column) {
  uint32_t place;
  Value word = find_code(unit, row, column, &place);
  return load(advance(unit->words, unit->parts[UNIT_PALETTE]),
              bit_and(shr(word, place), (1U << unit->format->bits) - 1));
}

static Value two_halves(float value) { return in_register(half_from_float(value) * 0x10001U); }

// What is subtracted from a code, to give its level or the argument of its curve.
static float code_origin(const WeightFormat *format) {
  return (float)(format->curve ? format->curve->centre : format->zero);
}

// What one more in a code adds to that argument, or to the level if it has none.
static float code_step(const WeightFormat *format, float level_step) {
  return format->levels == LEVELS_COMPANDED ? 1 / (float)format->zero : level_step;
}

static Value expanded(Value x) { return mad(x, abs_of(x), x); }

// A table's level, in steps of `step` as the argument is, plus a bias so large that it is rounded to the
// grid.
static Value follow_curve(const WeightFormat *format, Value argument, float step, float bias) {
  const LevelCurve *curve = format->curve;
  float factors[COUNT_OF(curve->coefficients)] = {0}, unit = (float)curve->grid;
  for (uint32_t i = curve->degree; i--; unit /= step) factors[i] = curve->coefficients[i] * unit;
  Value sum = value_of(factors[0]);
  for (uint32_t i = 1; i < curve->degree; i++) sum = mad(sum, argument, factors[i]);
  return mad(sum, argument, bias + (float)format->table[curve->centre] * step);
}

// Drivers would cancel a curve's bias before it had rounded anything. They cannot see through a magnitude,
// which costs nothing.
static Value without_bias(const WeightFormat *format, Value biased, float bias) {
  return bias == 0 ? biased : sub(format->curve ? abs_of(biased) : biased, bias);
}

Value unit_level(const Unit *unit, uint32_t row, uint32_t column) {
  const WeightFormat *format = unit->format;
  if (format->levels == LEVELS_F16)
    return part(unpack_halves(code_word(unit, row * 8 + column / 2)), column % 2);
  if (format_has_palette(format)) return part(unpack_halves(palette_entry(unit, row, column)), row);
  // Leaves the code where it is, in a float in which its lowest bit is worth a step, and takes the leading
  // bit away.
  uint32_t place;
  Value word = find_code(unit, row, column, &place);
  float step = code_step(format, 1), leading = (float)(1U << (23 - place)) * step;
  Value bits = bit_or(bit_and(word, ((1U << format->bits) - 1) << place), in_register(float_bits(leading)));
  Value centred = sub(bitcast(F32, bits), leading + code_origin(format) * step);
  if (format->levels == LEVELS_COMPANDED) return expanded(centred);
  if (!format->curve) return centred;
  float bias = INTEGER_BIAS * (float)format->curve->grid;
  return without_bias(format, follow_curve(format, centred, 1, bias), bias);
}

typedef enum { SCALES, OFFSETS } Factor;
typedef Value HalvesReader(Value word);

static Value as_halves(Value word) { return bitcast(F16X2, word); }

// Both rows' scales or offsets in the pack's units, as the type that `read` makes of two f16.
static Value stored_factors(const Unit *unit, Factor factor, HalvesReader *read) {
  const float leading = 1024 * MULTIPLE_STEP;
  Value stored = read(part(unit->parts[UNIT_SCALES], factor));
  if (!unit->format->superblock) return stored;
  Value shift =
      unit->format->has_offsets ? value_of(factor == OFFSETS ? 8 : 0) : unit->parts[UNIT_MULTIPLE_SHIFT];
  Value biased = bit_or(bit_and(shr(unit->parts[UNIT_MULTIPLES], shift), 0x00ff00ff), two_halves(leading));
  Value multiples = sub(read(biased), leading + 128 * MULTIPLE_STEP), product = mul(stored, multiples);
  return unit->format->superblock == GROUP_ROW ? mul(product, abs_of(multiples)) : product;
}

static Value scale_times(const Unit *unit, uint32_t row, float step) {
  return mul(part(stored_factors(unit, SCALES, unpack_halves), row), step);
}

Value unit_scale(const Unit *unit, uint32_t row) { return scale_times(unit, row, level_step(unit->format)); }

Value unit_offset(const Unit *unit, uint32_t row) {
  return part(stored_factors(unit, OFFSETS, unpack_halves), row);
}

Value unit_pair_scales(const Unit *unit) { return convert(KIR_F32, stored_factors(unit, SCALES, as_halves)); }

Value unit_pair_offsets(const Unit *unit) {
  return convert(KIR_F32, stored_factors(unit, OFFSETS, as_halves));
}

Value unit_quad(const Unit *unit, uint32_t row, uint32_t column) {
  Value parts[4];
  for (uint32_t i = 0; i < 4; i++) parts[i] = unit_level(unit, row, column + i);
  Value levels = vector(4, parts);
  if (unit->format->has_offsets) return mad(levels, unit_scale(unit, row), unit_offset(unit, row));
  return unit->format->group ? mul(levels, unit_scale(unit, row)) : levels;
}

// Where two codes fit in an f16's fraction, an odd pair stays above the even one, and shares its shift.
static uint32_t pair_place(const WeightFormat *format, uint32_t pair) {
  return format->bits <= 5 ? pair % 2 * format->bits : 0;
}

static float leading_bit(const WeightFormat *format, uint32_t pair) {
  return (float)(1024 >> pair_place(format, pair)) * code_step(format, level_step(format));
}

static float code_bias(const WeightFormat *format, uint32_t pair) {
  return leading_bit(format, pair) + code_origin(format) * code_step(format, level_step(format));
}

float pair_bias(const WeightFormat *format, uint32_t pair) {
  if (format->curve) return 1536 * (float)format->curve->grid * level_step(format);
  return format->levels == LEVELS_EVEN ? code_bias(format, pair) : 0;
}

// The tricks of unit_level, on two f16 at once.
Value unit_biased_pair(const Unit *unit, uint32_t row, uint32_t pair) {
  const WeightFormat *format = unit->format;
  if (format->levels == LEVELS_F16) return code_word(unit, row * 8 + pair);
  if (format_has_palette(format))
    return bitcast(U32, vec2(part(as_halves(palette_entry(unit, row, 2 * pair)), row),
                             part(as_halves(palette_entry(unit, row, 2 * pair + 1)), row)));
  Value codes = place_pair(unit, row, pair, pair_place(format, pair), two_halves(leading_bit(format, pair)));
  if (format->levels == LEVELS_EVEN) return codes;
  Value centred = sub(as_halves(codes), code_bias(format, pair));
  if (format->levels == LEVELS_COMPANDED) return bitcast(U32, expanded(centred));
  return bitcast(U32, follow_curve(format, centred, level_step(format), pair_bias(format, pair)));
}

Value unit_weight_pair(const Unit *unit, uint32_t row, uint32_t pair) {
  const WeightFormat *format = unit->format;
  Value biased = unit_biased_pair(unit, row, pair);
  if (!format->group) return biased;
  Value levels = without_bias(format, as_halves(biased), pair_bias(format, pair));
  Value scale = part(stored_factors(unit, SCALES, as_halves), row);
  if (!format->has_offsets) return bitcast(U32, mul(levels, scale));
  return bitcast(U32, mad(levels, scale, part(stored_factors(unit, OFFSETS, as_halves), row)));
}

// Word w has pairs p and p + 2, interleaved, which one mask takes from 4-bit codes.
static uint32_t first_pair_of(uint32_t word) { return word / 2 * 4 + word % 2; }

Value round_to_bytes(const Value values[UNIT_COLUMNS], Value factor) {
  Value words[4];
  for (uint32_t word = 0; word < 4; word++) {
    words[word] = value_of(0);
    for (uint32_t byte = 0; byte < 4; byte++) {
      Value rounded = mad(values[2 * first_pair_of(word) + byte % 2 * 4 + byte / 2], factor, INTEGER_BIAS);
      Value placed = shl(bit_and(bitcast(U32, rounded), 0xff), 8 * byte);
      words[word] = byte ? bit_or(words[word], placed) : placed;
    }
  }
  return vector(4, words);
}

static Value code_bytes(const Unit *unit, uint32_t row, uint32_t word) {
  if (unit->format->bits == 4)
    return bit_and(shr(code_word(unit, 2 * row + word / 2), word % 2 * 4), 0x0f0f0f0f);
  uint32_t pair = first_pair_of(word);
  return place_pair(unit, row, pair, 0, shl(place_pair(unit, row, pair + 2, 0, value_of(0)), 8));
}

static float bytes_per_level(const WeightFormat *format) {
  return format->levels == LEVELS_COMPANDED ? 64 : 1;
}

Value unit_byte_scale(const Unit *unit, uint32_t row) {
  return scale_times(unit, row, level_step(unit->format) / bytes_per_level(unit->format));
}

Value unit_bytes(const Unit *unit, uint32_t row) {
  Value parts[UNIT_COLUMNS];
  if (unit->format->levels != LEVELS_EVEN) {
    for (uint32_t column = 0; column < UNIT_COLUMNS; column++) parts[column] = unit_level(unit, row, column);
    return round_to_bytes(parts, value_of(bytes_per_level(unit->format)));
  }
  // Each byte is 128 more than its level before its top bit is flipped, so none borrows from the next.
  for (uint32_t word = 0; word < 4; word++)
    parts[word] =
        bit_xor(add(code_bytes(unit, row, word), (128 - unit->format->zero) * 0x01010101U), 0x80808080U);
  return vector(4, parts);
}
