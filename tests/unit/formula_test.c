// The kernel IR's formulas, which fold to the number that C computes when their operands are constants.
#include "compiler/kir/kir.h"
#include "compiler/kir/node.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define CHECK(formula, ...) assert_int_equal(calc(formula, __VA_ARGS__)->most, formula)

static void formulas_have_the_precedence_of_c(void **state) {
  (void)state;
  Arena arena = {0};
  kir_begin(&arena, 1);
  for (uint32_t i = 0; i < 40; i++) {
    uint32_t s = i % 7 + 1;
    CHECK(i % 16 / 2 * 4 + s % 2 * 2, i, s);
    CHECK((i / 8 * s + i) * 8 + i % 8, i, s);
    CHECK(i + 9 - s - 1, i, s);
    CHECK(i * 12 / (s + 1) % s, i, s);
  }
  kir_end();
  arena_free(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(formulas_have_the_precedence_of_c)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
