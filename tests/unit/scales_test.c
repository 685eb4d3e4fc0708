// Packs hold no subnormal scale or offset, and small weights are rounded as well as large ones.
#include "compiler/base/half.h"
#include "compiler/quant/strip.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { COLUMNS = 4 * TILE_COLUMNS, COUNT = STRIP_ROWS * COLUMNS };

static const char *const SCALED_FORMATS[] = {
    "nl3",     "nl4", "nl5",       "q3", "q3_k",      "iq4_xs", "q4_k",    "q5_k",       "q6_k", "q4",
    "q4f16_1", "iq4", "q4_offset", "q5", "q5_offset", "q6",     "q6_fine", "q8_channel", "q8"};

// Nearly Gaussian, with a deviation of 1.
static float draw(uint32_t *state) {
  float sum = -6;
  for (int i = 0; i < 12; i++) sum += (float)((*state = *state * 1664525 + 1013904223) >> 8) * 0x1p-24F;
  return sum;
}

static void assert_no_subnormal(Arena *arena, const Strip *strip) {
  StripLayout layout = strip_layout(strip->format, COLUMNS / TILE_COLUMNS);
  uint16_t *halves = NEW(arena, uint16_t, layout.size / 2);
  strip_pack(strip, (uint8_t *)halves);
  for (uint32_t i = layout.scales / 2; i < layout.palette / 2; i++) {
    float size = fabsf(half_to_float(halves[i]));
    assert_true(size == 0 || (size >= 0x1p-14F && size <= 65504));
  }
  for (size_t run = 0; strip->format->superblock == GROUP_ROW && run < COUNT / CODE_RUN; run++)
    assert_true(strip->codes.scales[run] == 0 || fabsf(strip->codes.scales[run]) >= 0x1p-14F);
}

// Returns the root mean square of the error.
static double round_trip(const char *format, float deviation) {
  Arena arena = {0};
  Strip *strip = strip_new(&arena, COLUMNS);
  strip_begin(strip, format_find(format), COLUMNS);
  float *original = NEW(&arena, float, COUNT);
  uint32_t state = 1;
  for (size_t i = 0; i < COUNT; i++) strip->values[i] = original[i] = deviation * draw(&state);
  strip_quantize(strip);
  assert_no_subnormal(&arena, strip);
  strip_dequantize(strip);
  double squares = 0;
  for (size_t i = 0; i < COUNT; i++) squares += pow(strip->values[i] - original[i], 2);
  arena_free(&arena);
  return sqrt(squares / COUNT);
}

static void small_weights_keep_their_relative_error(void **state) {
  (void)state;
  for (size_t i = 0; i < COUNT_OF(SCALED_FORMATS); i++) {
    double usual = round_trip(SCALED_FORMATS[i], 1);
    for (int power = -12; power <= 12; power += 3)
      assert_true(ldexp(round_trip(SCALED_FORMATS[i], ldexpf(1, power)), -power) < 1.05 * usual);
  }
}

static void tiny_weights_move_by_less_than_the_least_normal(void **state) {
  (void)state;
  for (size_t i = 0; i < COUNT_OF(SCALED_FORMATS); i++)
    for (int power = -24; power < -12; power++)
      assert_true(round_trip(SCALED_FORMATS[i], ldexpf(1, power)) < 0x1p-15);
}

static void a_scale_too_large_to_store_gives_way_to_larger_levels(void **state) {
  (void)state;
  Arena arena = {0};
  Strip *strip = strip_new(&arena, COLUMNS);
  strip_begin(strip, format_find("q8"), COLUMNS);
  memset(strip->codes.codes, 128 - 7, COUNT);
  for (size_t run = 0; run < COUNT / CODE_RUN; run++) strip->codes.scales[run] = 8000;
  strip_avoid_subnormals(strip);
  assert_no_subnormal(&arena, strip);
  strip_dequantize(strip);
  assert_float_equal(strip->values[0], -56000, 512);
  arena_free(&arena);
}

static void a_base_too_small_to_store_changes_only_its_own_superblock(void **state) {
  (void)state;
  Arena arena = {0};
  Strip *strip = strip_new(&arena, COLUMNS);
  strip_begin(strip, format_find("q4_k"), COLUMNS);
  memset(strip->codes.codes, 15, COUNT);
  for (size_t run = 0; run < COUNT / CODE_RUN; run++) {
    strip->codes.scale_bases[run] = run < SUPERBLOCK / CODE_RUN ? 0x1p-24F : 0x1p-23F;
    strip->codes.scales[run] = 63 * strip->codes.scale_bases[run];
  }
  strip_avoid_subnormals(strip);
  assert_no_subnormal(&arena, strip);
  strip_dequantize(strip);
  assert_true(fabsf(strip->values[0] - 15 * 63 * 0x1p-24F) < 0x1p-19F);
  assert_true(strip->values[SUPERBLOCK] == 15 * 63 * 0x1p-23F);
  arena_free(&arena);
}

// A bit of `unfused` rounds a product before it is added.
static double follow_in_halves(const LevelCurve *curve, double argument, unsigned unfused) {
  double sum = curve->coefficients[0];
  for (uint32_t i = 1; i <= curve->degree; i++, unfused >>= 1) {
    sum = unfused & 1 ? round_to_half((float)(sum * argument)) : sum * argument;
    if (i < curve->degree) sum = round_to_half((float)(sum + curve->coefficients[i]));
  }
  return sum;
}

static void curves_give_their_tables_however_drivers_round(void **state) {
  (void)state;
  const WeightFormat *formats[] = {format_find("iq4"), format_find("mxfp4")};
  for (size_t i = 0; i < COUNT_OF(formats); i++) {
    const LevelCurve *curve = formats[i]->curve;
    for (uint32_t code = 0; code < 16; code++) {
      double rise = (double)(formats[i]->table[code] - formats[i]->table[curve->centre]) / curve->grid;
      for (unsigned unfused = 0; unfused < 1U << curve->degree; unfused++)
        assert_true(fabs(follow_in_halves(curve, (double)code - curve->centre, unfused) - rise) < 0.45);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(small_weights_keep_their_relative_error),
      cmocka_unit_test(tiny_weights_move_by_less_than_the_least_normal),
      cmocka_unit_test(a_scale_too_large_to_store_gives_way_to_larger_levels),
      cmocka_unit_test(a_base_too_small_to_store_changes_only_its_own_superblock),
      cmocka_unit_test(curves_give_their_tables_however_drivers_round),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
