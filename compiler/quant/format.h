// Weight formats. A format is a row of data, which one layout, one decoder and a few encoders interpret.
//
// Every format and every kernel share one geometry. A matrix is padded and cut into *strips* of 16 rows, each
// contiguous in memory. A strip is cut into *tiles* of 64 columns, and a tile into 32 *units* of 2 rows by 16
// columns: unit 4p + c has rows 2p and 2p + 1, and columns 16c to 16c + 15. One invocation loads one unit, so
// 32 neighbours read a tile as runs of 16-byte loads. A unit is also exactly what one lane feeds to four
// 16x8x16 tensor-core products.
//
// Padding rows decode to zeros. Padding columns may not, so kernels give them zeros to multiply.
#pragma once

#include "compiler/base/arena.h"

#include <stdbool.h>

enum { STRIP_ROWS = 16, TILE_COLUMNS = 64, TILE_UNITS = 32, UNIT_COLUMNS = 16 };

typedef enum {
  LEVELS_EVEN,      // code - zero
  LEVELS_COMPANDED, // x + x |x|, where x is code / zero - 1: closest near 0, as weights are
  LEVELS_TABLE,     // table[code]
  LEVELS_PALETTE,   // from a table of the strip's even rows, or one of its odd rows
  LEVELS_F16,       // the code itself
} Levels;

enum { GROUP_ROW = 1 << 30, SUPERBLOCK = 256 };

// Kernels compute a table's levels, which is far faster than looking them up. Each is a polynomial in
// code - `centre`, rounded to a whole number of `grid`. Every step of Horner's rule may be rounded to f16.
typedef struct {
  uint32_t centre, grid, degree;
  float coefficients[4]; // in units of `grid`, from the highest power down. The constant is table[centre]
} LevelCurve;

struct Strip;

// A weight is level * scale + offset.
typedef struct {
  const char *name;
  void (*quantize)(struct Strip *strip);
  Levels levels;
  uint32_t bits, zero;
  uint32_t group; // columns that share a scale: 16, 32 or GROUP_ROW; 0 if there are no scales
  bool has_offsets;
  // Scales and offsets are f16. With superblocks, each is instead a *multiple* of an f16 *base*, which this
  // many columns share: 0, SUPERBLOCK or GROUP_ROW. A multiple is a signed byte, m. A whole row needs a wider
  // range, so there it stands for m |m| / 128.
  uint32_t superblock;
  const int8_t *table; // in rising order
  const LevelCurve *curve;
} WeightFormat;

// NULL if there is none of that name. MLC's names for other layouts of the same values are understood.
const WeightFormat *format_find(const char *name);

// The names, for messages.
const char *format_names(Arena *arena);

// Whether `wide` can take over the codes and scales of `narrow`. Multiples of a base may be rounded to f16.
bool format_holds(const WeightFormat *wide, const WeightFormat *narrow);

typedef struct {
  const WeightFormat *format;
  bool has_codes; // of a checkpoint, which that format takes over
} FormatNeed;

// The smallest format that is no smaller than either, and that keeps their codes.
const WeightFormat *format_serving(FormatNeed a, FormatNeed b);

// A pack's scales are those of levels that go in steps of this power of two. That makes each about half of
// its group's largest weight, and so keeps it clear of f16's subnormals, which some drivers read as zero.
static inline float level_step(const WeightFormat *format) {
  return format->levels == LEVELS_TABLE  ? 1.0F / 64
         : format->levels == LEVELS_EVEN ? 4 / (float)(1U << format->bits)
                                         : 1;
}

// In the same way, its bases are those of multiples that go in steps of this.
#define MULTIPLE_STEP (1.0F / 128)

// A unit's codes are `bits` words, in vectors of 4, 2 or 1. This is the length of the one that starts at
// `word`.
static inline uint32_t vector_words(uint32_t bits, uint32_t word) {
  return bits - word >= 4 ? 4 : bits - word >= 2 ? 2 : 1;
}

// The units that share a word of multiples.
static inline uint32_t units_per_multiples(const WeightFormat *format) {
  return format->group / UNIT_COLUMNS * (format->has_offsets ? 1 : 2);
}

// Where a strip's parts are, in bytes from its start. The codes come first.
typedef struct {
  uint32_t multiples, scales, palette, size; // with superblocks, `scales` are the bases
} StripLayout;

StripLayout strip_layout(const WeightFormat *format, uint32_t tiles);

// The 32-bit registers that a loaded unit takes.
uint32_t unit_registers(const WeightFormat *format);

static inline bool format_has_palette(const WeightFormat *format) { return format->levels == LEVELS_PALETTE; }

// Whether its products may round their inputs to int8: its levels fit bytes, and are coarse enough to hide
// that.
static inline bool format_suits_int8(const WeightFormat *format) { return format->group && format->bits < 8; }
