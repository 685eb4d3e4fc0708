// Times several sessions that decode together.
#include "runtime/cli/bench.h"

#include "runtime/cli/model_flags.h"

enum { TOKENS = 128, CONTEXT = 256 };

static bool is_pending(ingot_session *session, uint32_t *generated, bool *is_done) {
  const ingot_event *event;
  ingot_error error;
  check(ingot_session_poll(session, false, &event, &error), &error);
  *generated += event->type == INGOT_EVENT_TOKEN;
  *is_done = event->type == INGOT_EVENT_DONE;
  return event->type == INGOT_EVENT_PENDING;
}

// The clock starts once every session has its first token, so it leaves out the prompts.
static double measure_once(const Bench *bench, ingot_batch *batch, uint32_t sessions) {
  ingot_error error;
  uint32_t generated[BENCH_MOST_SESSIONS] = {0}, left = sessions, early = 0;
  bool is_done[BENCH_MOST_SESSIONS] = {0};
  for (uint32_t i = 0; i < sessions; i++) {
    ingot_request request = bench->request;
    request.prompt = bench->tokens + i;
    request.prompt_count = BENCH_BATCH_PROMPT;
    request.max_tokens = TOKENS;
    check(ingot_session_start(ingot_batch_session(batch, i), &request, &error), &error);
  }
  double start = 0;
  while (left) {
    check(ingot_batch_step(batch, true, &error), &error);
    uint32_t total = 0, started = 0;
    left = 0;
    for (uint32_t i = 0; i < sessions; i++) {
      while (!is_done[i] && !is_pending(ingot_batch_session(batch, i), &generated[i], &is_done[i])) continue;
      left += !is_done[i];
      total += generated[i];
      started += generated[i] > 0;
    }
    if (early || started < sessions) continue;
    early = total;
    start = seconds_now();
  }
  return (sessions * TOKENS - early) / (seconds_now() - start);
}

const char *bench_batch(const Bench *bench, uint32_t sessions, double *rates) {
  const ingot_session_info *lone = ingot_session_describe(bench->session);
  if (lone->context < CONTEXT) return "the context is too short";
  ingot_batch *batch;
  ingot_error error;
  ingot_batch_options options = {sizeof options, CONTEXT, sessions};
  ingot_status status = ingot_batch_create((ingot_model *)lone->model, &options, &batch, &error);
  if (status == INGOT_ERROR_MEMORY) return "there is not enough memory";
  check(status, &error);
  measure_once(bench, batch, sessions);
  for (uint32_t i = 0; i < bench->repeats; i++) rates[i] = measure_once(bench, batch, sessions);
  ingot_batch_free(batch);
  return NULL;
}
