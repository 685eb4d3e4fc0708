// No real candidate gives wrong logits, so this moves the expected ones instead: tune_test CHECKPOINT
#include "compiler/tune/batch.h"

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
  Proxy proxy;
  Error error;
  assert_true(recipe_open(&job, &(RecipeRequest){checkpoint}, &recipe, &error));
  recipe.context = 12;
  recipe.prefill_chunk = 8;
  assert_true(proxy_make(&recipe, true, 1, &proxy, &error));
  Batch batch = {&proxy};
  PUSH(&job.arena, batch.candidates, (Candidate){*target_find("portable")});
  assert_true(batch_open(&batch, &error));
  assert_non_null(batch_load_first(&batch, &error));
  ingot_session *session = batch.candidates.items->session;
  proxy.expected = NEW(&job.arena, float, benchmark_logit_count(&proxy));
  assert_true(benchmark_logits(session, &proxy, proxy.expected, &error));

  uint32_t vocabulary = recipe.model.vocab_size;
  for (size_t position = 0; position < recipe.context; position++) { // so short a context has a row for each
    float *row = proxy.expected + position * vocabulary;
    scale_row(row, vocabulary, 1.02F);
    assert_false(benchmark_check(session, &proxy, target_find("portable"), &error));
    assert_non_null(strstr(error.message, "logits are 2.0% away"));
    scale_row(row, vocabulary, 1.005F / 1.02F);
  }
  assert_true(benchmark_check(session, &proxy, target_find("portable"), &error));
  batch_close(&batch);
  recipe_close(&recipe);
  job_free(&job);
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  checkpoint = argv[1];
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_row_must_be_within_one_percent)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
