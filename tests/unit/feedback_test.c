// The arithmetic of calibration: products that are the same on every processor, and rounding with feedback.
#include "compiler/base/lane_product.h"
#include "compiler/calibration/moments.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { COLUMNS = 112, INPUTS = 600, WIDEST_BLOCK = 64, TRIES = 8 };

// Between -1 and 1, with at most this many bits.
static float draw(uint32_t *state, int bits) {
  *state = *state * 1664525 + 1013904223;
  return ldexpf((float)(*state >> (32 - bits)), 1 - bits) - 1;
}

static void every_vector_width_gives_the_bits_of_fmaf(void **state) {
  (void)state;
  enum { DEPTH = 37, OUTPUTS = 17, STRIDE = 3, STEP = STRIDE * OUTPUTS };
  float lanes[DEPTH * PRODUCT_LANES], factors[DEPTH * STEP], start[OUTPUTS * PRODUCT_LANES],
      expected[COUNT_OF(start)];
  uint32_t random = 1;
  for (size_t i = 0; i < COUNT_OF(lanes); i++) lanes[i] = draw(&random, 24);
  for (size_t i = 0; i < COUNT_OF(factors); i++) factors[i] = i % STEP ? draw(&random, i % 2 ? 24 : 8) : 0;
  for (size_t i = 0; i < COUNT_OF(start); i++) start[i] = draw(&random, 24);
  // This sum is just under a tie, and rounding it to double first would hide that.
  lanes[0] = 1 + 0x1p-23F, factors[0] = (1 - 0x1p-23F) * 0x1p-24F, start[0] = 1 + 0x1p-23F;
  for (size_t i = 0; i < COUNT_OF(start); i++) {
    expected[i] = start[i];
    for (size_t j = 0; j < DEPTH; j++)
      expected[i] = fmaf(lanes[j * PRODUCT_LANES + i % PRODUCT_LANES],
                         factors[i / PRODUCT_LANES * STRIDE + j * STEP], expected[i]);
  }
  assert_non_null(lane_product_for(2));
  for (size_t floats = 2; floats <= PRODUCT_LANES; floats *= 2) {
    if (!lane_product_for(floats)) continue;
    float sums[COUNT_OF(start)];
    lane_product_for(floats)(lanes, DEPTH, (Factors){factors, STRIDE, STEP}, OUTPUTS,
                             memcpy(sums, start, sizeof sums));
    assert_memory_equal(sums, expected, sizeof sums);
  }
}

// A few directions carry most of each input.
static const float *correlated_inputs(Arena *arena, uint32_t random) {
  float *inputs = NEW(arena, float, INPUTS *COLUMNS);
  for (size_t i = 0; i < INPUTS; i++) {
    uint32_t directions = 7;
    for (size_t k = 0; k < 6; k++) {
      float amount = draw(&random, 24);
      for (size_t j = 0; j < COLUMNS; j++)
        inputs[i * COLUMNS + j] += amount * draw(&directions, 24) + 0.1F * draw(&random, 24);
    }
  }
  return inputs;
}

static Moments moments_of(Arena *arena, const float *inputs, size_t count) {
  Moments moments = moments_new(arena, COLUMNS, WIDEST_BLOCK);
  Observation *seen = NEW(arena, Observation, count + 1);
  for (size_t i = 0; i < count; i++) seen[i] = (Observation){inputs + i * COLUMNS, 1};
  moments_add(&moments, seen, count, 1);
  for (size_t i = 0; i < moments.blocks.count; i++) assert_true(moments_factor(&moments, i, NULL));
  return moments;
}

// The squared error of the products with other inputs. Without moments, the format's own encoder rounds.
static double error_of(Arena *arena, const char *format, const Moments *moments) {
  Strip *strip = strip_new(arena, COLUMNS);
  strip_begin(strip, format_find(format), COLUMNS);
  float weights[STRIP_ROWS][COLUMNS];
  uint32_t random = 3;
  for (size_t row = 0; row < STRIP_ROWS; row++)
    for (size_t j = 0; j < COLUMNS; j++)
      strip->values[row * strip->width + j] = weights[row][j] =
          row ? draw(&random, 24) + draw(&random, 24) : 0;
  (moments ? strip_choose_bases : strip_quantize)(strip);
  for (size_t i = 0; moments && i < moments->blocks.count; i++)
    feedback_round(&moments->blocks.items[i].feedback, TRIES, strip);
  strip_dequantize(strip);
  const float *inputs = correlated_inputs(arena, 2);
  double total = 0;
  for (size_t i = 0; i < INPUTS; i++) {
    for (size_t row = 0; row < STRIP_ROWS; row++) {
      double miss = 0;
      for (size_t j = 0; j < COLUMNS; j++)
        miss += (strip->values[row * strip->width + j] - weights[row][j]) * inputs[i * COLUMNS + j];
      total += miss * miss;
    }
  }
  return total;
}

static void feedback_serves_every_searched_format(void **state) {
  (void)state;
  static const char *const FORMATS[] = {"nl3",       "nl4",  "nl5",       "q3",  "q4",      "iq4",
                                        "q4_offset", "q5",   "q5_offset", "q6",  "q6_fine", "q3_k",
                                        "iq4_xs",    "q4_k", "q5_k",      "q6_k"};
  Arena arena = {0};
  Moments moments = moments_of(&arena, correlated_inputs(&arena, 1), INPUTS);
  for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
    assert_true(format_takes_feedback(format_find(FORMATS[i])));
    assert_true(error_of(&arena, FORMATS[i], &moments) < 0.5 * error_of(&arena, FORMATS[i], NULL));
  }
  arena_free(&arena);
}

static void few_inputs_do_no_harm(void **state) {
  (void)state;
  Arena arena = {0};
  for (size_t count = 0; count < 12; count++) {
    Moments moments = moments_of(&arena, correlated_inputs(&arena, 1), count);
    assert_true(error_of(&arena, "q4", &moments) < error_of(&arena, "q4", NULL));
  }
  arena_free(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_vector_width_gives_the_bits_of_fmaf),
      cmocka_unit_test(feedback_serves_every_searched_format),
      cmocka_unit_test(few_inputs_do_no_harm),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
