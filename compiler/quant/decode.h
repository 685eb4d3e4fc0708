// Kernel code that loads a unit of any format, and decodes it. layout.c describes the bytes.
#pragma once

#include "compiler/kir/kir.h"
#include "compiler/quant/format.h"

// Where a kernel finds a strip.
typedef struct {
  uint32_t binding;
  KirAccess access;
  uint32_t tiles;
  Value start; // in 16-byte steps
} StripAddress;

enum { UNIT_SCALES = 4, UNIT_MULTIPLES, UNIT_MULTIPLE_SHIFT, UNIT_PALETTE, UNIT_PARTS };

// A unit in registers: up to four vectors of codes, its scales or bases, a word of multiples with the place
// of its own among them, and where its palette is. Unused parts are NULL.
typedef struct {
  const WeightFormat *format;
  Array words; // the strip's buffer
  Value parts[UNIT_PARTS];
} Unit;

Unit unit_load(const WeightFormat *format, StripAddress strip, Value tile, Value unit);

// A weight is level * scale + offset, in f32. Ask only for what the format has.
Value unit_level(const Unit *unit, uint32_t row, uint32_t column);
Value unit_scale(const Unit *unit, uint32_t row);
Value unit_offset(const Unit *unit, uint32_t row);

// Four weights of a row, from `column` on, as f32x4.
Value unit_quad(const Unit *unit, uint32_t row, uint32_t column);

// Columns 2 * pair and 2 * pair + 1 as two f16 in a u32. These need f16 arithmetic.
typedef Value PairDecoder(const Unit *unit, uint32_t row, uint32_t pair);

PairDecoder unit_weight_pair;

// The cheapest form: the levels, plus a bias that is one number in even pairs and another in odd ones.
// Its levels are a power of two times unit_level's, and have a scale to match.
PairDecoder unit_biased_pair;
Value unit_pair_scales(const Unit *unit);  // of both rows, as f32x2
Value unit_pair_offsets(const Unit *unit); // likewise
float pair_bias(const WeightFormat *format, uint32_t pair);

// A float of about this size has an integer, in two's complement, in its low bits.
#define INTEGER_BIAS 0x1.8p23F

// A row's 16 levels as signed bytes in a u32x4, and their scale. Only nl5's are rounded, by under an eighth
// of a step.
Value unit_bytes(const Unit *unit, uint32_t row);
Value unit_byte_scale(const Unit *unit, uint32_t row);

// Sixteen f32 times `factor`, rounded to signed bytes in the same order.
Value round_to_bytes(const Value values[UNIT_COLUMNS], Value factor);
