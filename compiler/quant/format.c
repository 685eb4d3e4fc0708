#include "compiler/quant/format.h"

#include "compiler/base/numbers.h"
#include "compiler/quant/strip.h"

#include <string.h>

// Minimax fits, whose coefficients are f16. They miss no level by over 0.45 of the grid, whichever products
// are fused with their sums.
static const LevelCurve IQ4_CURVE = {5, 1, 4, {0x1.848p-10F, 0x1.07cp-4F, -0x1.574p-1F, 0x1.b14p+3F}};
static const LevelCurve MXFP4_CURVE = {12, 8, 3, {0x1.2acp-6F, 0x1.f7cp-3F, 0x1.a08p+0F}};

#define SUPERBLOCKS quantize_in_superblocks, .superblock = SUPERBLOCK
#define COMPANDED(n)                                                                                         \
  quantize_in_superblocks, .superblock = GROUP_ROW, .levels = LEVELS_COMPANDED, .bits = (n),                 \
                           .zero = 1 << ((n)-1), .group = 32
#define IQ4 .levels = LEVELS_TABLE, .bits = 4, .group = 32, .table = IQ4_LEVELS, .curve = &IQ4_CURVE

// From the smallest to the largest.
static const WeightFormat formats[] = {
    {"nl3", COMPANDED(3)},
    {"q3", quantize_by_search, .bits = 3, .zero = 4, .group = 32},
    {"q3_k", SUPERBLOCKS, .bits = 3, .zero = 4, .group = 16},
    {"pal4", quantize_by_kmeans, LEVELS_PALETTE, .bits = 4},
    {"nl4", COMPANDED(4)},
    {"iq4_xs", SUPERBLOCKS, IQ4},
    {"q4", quantize_by_search, .bits = 4, .zero = 8, .group = 32},
    {"q4f16_1", quantize_as_mlc, .bits = 4, .zero = 7, .group = 32},
    {"iq4", quantize_by_search, IQ4},
    {"mxfp4", quantize_as_mxfp4, LEVELS_TABLE, .bits = 4, .group = 32, .table = MXFP4_LEVELS,
     .curve = &MXFP4_CURVE},
    {"q4_k", SUPERBLOCKS, .bits = 4, .group = 32, .has_offsets = true},
    {"q4_offset", quantize_by_search, .bits = 4, .group = 32, .has_offsets = true},
    {"nl5", COMPANDED(5)},
    {"q5", quantize_by_search, .bits = 5, .zero = 16, .group = 32},
    {"q5_k", SUPERBLOCKS, .bits = 5, .group = 32, .has_offsets = true},
    {"q5_offset", quantize_by_search, .bits = 5, .group = 32, .has_offsets = true},
    {"pal6", quantize_by_kmeans, LEVELS_PALETTE, .bits = 6},
    {"q6", quantize_by_search, .bits = 6, .zero = 32, .group = 32},
    {"q6_k", SUPERBLOCKS, .bits = 6, .zero = 32, .group = 16},
    {"q6_fine", quantize_by_search, .bits = 6, .zero = 32, .group = 16},
    {"q8_channel", quantize_to_nearest, .bits = 8, .zero = 128, .group = GROUP_ROW},
    {"pal8", quantize_by_kmeans, LEVELS_PALETTE, .bits = 8},
    {"q8", quantize_to_nearest, .bits = 8, .zero = 128, .group = 32},
    {"q0f16", NULL, LEVELS_F16, .bits = 16},
};

const WeightFormat *format_find(const char *name) {
  if (!strcmp(name, "q4f16_0") || !strcmp(name, "q4f32_1")) name = "q4f16_1";
  if (!strcmp(name, "q0f32")) name = "q0f16";
  for (size_t i = 0; i < COUNT_OF(formats); i++)
    if (!strcmp(formats[i].name, name)) return &formats[i];
  return NULL;
}

const char *format_names(Arena *arena) {
  const char *names = formats[0].name;
  for (size_t i = 1; i < COUNT_OF(formats); i++)
    names = arena_format(arena, "%s, %s", names, formats[i].name);
  return names;
}

bool format_holds(const WeightFormat *wide, const WeightFormat *narrow) {
  if (wide == narrow) return true;
  bool has_levels = wide->bits == narrow->bits ? wide->zero == narrow->zero
                                               : wide->bits > narrow->bits && wide->levels == LEVELS_EVEN;
  return wide->group && narrow->group && wide->levels == narrow->levels && wide->table == narrow->table &&
         has_levels && wide->group <= narrow->group && wide->has_offsets == narrow->has_offsets &&
         (wide->superblock == narrow->superblock || !wide->superblock);
}

static bool serves_for(const WeightFormat *wide, FormatNeed need) {
  return need.has_codes ? format_holds(wide, need.format) : wide >= need.format;
}

const WeightFormat *format_serving(FormatNeed a, FormatNeed b) {
  const WeightFormat *format = formats;
  while (format->levels != LEVELS_F16 && !(serves_for(format, a) && serves_for(format, b))) format++;
  return format;
}

StripLayout strip_layout(const WeightFormat *format, uint32_t tiles) {
  uint32_t columns = tiles * TILE_COLUMNS;
  uint32_t groups = format->group == GROUP_ROW ? 1 : format->group ? columns / format->group : 0;
  uint32_t per_group = STRIP_ROWS * (format->has_offsets ? 2 : 1);
  StripLayout layout = {.multiples = STRIP_ROWS * columns / 8 * format->bits};
  layout.scales = layout.multiples + (format->superblock ? groups * per_group : 0);
  layout.palette =
      layout.scales + (format->superblock ? divide_up(columns, format->superblock) : groups) * per_group * 2;
  layout.size = layout.palette + (format_has_palette(format) ? 4U << format->bits : 0);
  return layout;
}

uint32_t unit_registers(const WeightFormat *format) {
  // Narrower codes save little once they are decoded, and look-ups in flight take registers too.
  return larger(format->bits, 4) + (format->group > 0) + format->has_offsets +
         (format->superblock == SUPERBLOCK) + (format_has_palette(format) ? 4 : 0);
}
