// What a log shows of long work. The linker sends the clock here.
#include "runtime/common/progress.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

static time_t seconds;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name
__typeof__(time) __wrap_time;

time_t __wrap_time(time_t *copy) {
  if (copy) *copy = seconds;
  return seconds;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

// What is logged when so many of 1000 tokens are done at that second.
static const char *logged(const char *label, time_t now, double done) {
  static char text[100];
  int ends[2], original = dup(STDERR_FILENO);
  assert_int_equal(pipe(ends), 0);
  dup2(ends[1], STDERR_FILENO);
  seconds = now;
  progress_show(label, done, 1000, "tokens", 50);
  dup2(original, STDERR_FILENO);
  close(original);
  close(ends[1]);
  ssize_t size = read(ends[0], text, sizeof text - 1);
  close(ends[0]);
  text[size > 0 ? size : 0] = '\0';
  return text;
}

static void quick_work_is_logged_in_steps(void **state) {
  (void)state;
  const char *label = "quick";
  assert_string_equal(logged(label, 100, 10), "quick: 0% of 1000 tokens\n");
  assert_string_equal(logged(label, 103, 400), "");
  assert_string_equal(logged(label, 106, 570), "quick: 50% of 1000 tokens\n");
  assert_string_equal(logged(label, 109, 1000), "quick: 100% of 1000 tokens\n");
}

static void long_work_shows_its_time_left_each_minute(void **state) {
  (void)state;
  const char *label = "long";
  assert_string_equal(logged(label, 1000, 0), "long: 0% of 1000 tokens\n");
  assert_string_equal(logged(label, 1059, 90), "");
  assert_string_equal(logged(label, 1060, 100), "long: 10% of 1000 tokens, 9 min left\n");
  assert_string_equal(logged(label, 1540, 900), "long: 90% of 1000 tokens, 60 s left\n");
  assert_string_equal(logged(label, 1600, 1000), "long: 100% of 1000 tokens\n");
}

static void work_that_starts_over_is_timed_afresh(void **state) {
  (void)state;
  const char *label = "again";
  logged(label, 2000, 0);
  logged(label, 3000, 1000);
  assert_string_equal(logged(label, 3000, 0), "again: 0% of 1000 tokens\n");
  assert_string_equal(logged(label, 3020, 500), "again: 50% of 1000 tokens, 20 s left\n");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(quick_work_is_logged_in_steps),
                                     cmocka_unit_test(long_work_shows_its_time_left_each_minute),
                                     cmocka_unit_test(work_that_starts_over_is_timed_afresh)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
