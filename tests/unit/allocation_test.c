// How a budget of bits is spent, on made-up layers whose best formats are known.
#include "compiler/calibration/allocation.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { COLUMNS = 2048, LAYERS = 24 };

static const double BITS[CANDIDATE_COUNT] = {3.2578125, 4.2578125, 5.2578125, 6.5, 8.5};

// Each further bit quarters the loss.
static TensorGroup group_of(Arena *arena, uint32_t rows, double sensitivity) {
  Weight *weight = NEW(arena, Weight, 1);
  *weight = (Weight){.rows = rows, .columns = COLUMNS};
  TensorGroup group = {.size = (double)rows * COLUMNS};
  PUSH(arena, group.weights, weight);
  for (size_t i = 0; i < CANDIDATE_COUNT; i++) group.kl[i] = sensitivity * group.size * pow(4, -BITS[i]);
  return group;
}

static double least_loss(const TensorGroup *groups, size_t count, double bits) {
  if (!count) return bits < 0 ? INFINITY : 0;
  double least = INFINITY;
  for (size_t i = FOUR_BITS; i < CANDIDATE_COUNT; i++)
    least = fmin(least, groups->kl[i] + least_loss(groups + 1, count - 1, bits - BITS[i] * groups->size));
  return least;
}

static void no_other_choice_of_that_size_loses_much_less(void **state) {
  (void)state;
  Arena arena = {0};
  TensorGroup groups[8];
  for (uint32_t i = 0; i < COUNT_OF(groups); i++) groups[i] = group_of(&arena, 64, pow(1.9, i * 3 % 8));
  for (int halves = 9; halves <= 17; halves++) {
    double spent = allocate_bits(&arena, groups, COUNT_OF(groups), halves / 2.0, false), loss = 0;
    for (size_t i = 0; i < COUNT_OF(groups); i++) loss += groups[i].kl[groups[i].chosen];
    assert_true(spent <= halves / 2.0);
    assert_true(loss < 1.03 * least_loss(groups, COUNT_OF(groups), halves / 2.0 * 8 * groups->size));
  }
  arena_free(&arena);
}

// Each layer has a small matrix and a large one, whose sensitivity jitters. One large one is a hundred times
// as sensitive as the rest.
static void few_kernels_change_format_only_for_a_good_reason(void **state) {
  (void)state;
  Arena arena = {0};
  TensorGroup groups[LAYERS][2];
  for (size_t layer = 0; layer < LAYERS; layer++) {
    groups[layer][0] = group_of(&arena, 64, layer % 2 ? 1 : 1.4);
    groups[layer][1] = group_of(&arena, 256, layer == 7 ? 100 : layer % 2 ? 1 : 1.4);
  }
  double spent = allocate_bits(&arena, *groups, 2 * LAYERS, 4.6, true);
  assert_true(spent > 4.55 && spent <= 4.6);
  assert_true(groups[7][1].chosen > FOUR_BITS);
  for (size_t kind = 0; kind < 2; kind++) {
    unsigned formats = 1U << groups[0][kind].chosen, changes = 0;
    for (size_t layer = 1; layer < LAYERS; layer++) {
      formats |= 1U << groups[layer][kind].chosen;
      changes += groups[layer][kind].chosen != groups[layer - 1][kind].chosen;
    }
    assert_in_range(__builtin_popcount(formats), 1, 2);
    assert_in_range(changes, 0, 2);
  }
  arena_free(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(no_other_choice_of_that_size_loses_much_less),
      cmocka_unit_test(few_kernels_change_format_only_for_a_good_reason),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
