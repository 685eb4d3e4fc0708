// No real candidate gives wrong logits, so this moves the expected ones instead: tune_test CHECKPOINT
#include "compiler/tune/heat.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static const char *checkpoint;

static void scale_row(float *row, uint32_t count, float factor) {
  for (uint32_t i = 0; i < count; i++) row[i] *= factor;
}

static void every_row_must_be_within_one_percent(void **state) {
  (void)state;
  Job job = {0};
  Recipe recipe;
  Specimen specimen;
  Error error;
  assert_true(recipe_open(&job, &(RecipeRequest){checkpoint}, &recipe, &error));
  recipe.context = 12;
  recipe.prefill_chunk = 8;
  assert_true(specimen_make(&recipe, true, 1, &specimen, &error));
  Heat heat = {&specimen};
  PUSH(&job.arena, heat.candidates, (Candidate){*target_find("portable")});
  assert_true(heat_open(&heat, &error));
  assert_non_null(heat_load_first(&heat, &error));
  ingot_session *session = heat.candidates.items->session;
  specimen.expected = NEW(&job.arena, float, exercise_logit_count(&specimen));
  assert_true(exercise_logits(session, &specimen, specimen.expected, &error));

  uint32_t vocabulary = recipe.model.vocab_size;
  for (size_t position = 0; position < recipe.context; position++) { // so short a context has a row for each
    float *row = specimen.expected + position * vocabulary;
    scale_row(row, vocabulary, 1.02F);
    assert_false(exercise_check(session, &specimen, target_find("portable"), &error));
    assert_non_null(strstr(error.message, "logits are 2.0% away"));
    scale_row(row, vocabulary, 1.005F / 1.02F);
  }
  assert_true(exercise_check(session, &specimen, target_find("portable"), &error));
  heat_close(&heat);
  recipe_close(&recipe);
  job_free(&job);
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  checkpoint = argv[1];
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_row_must_be_within_one_percent)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
