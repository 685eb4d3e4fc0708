// Uses the libraries on a real device while each allocation, and then each Vulkan call, fails in turn:
// fault_test PACK
// Every step must fail with the right status, or give what it gives without the fault. So must later steps.
#include "ingot_chat.h"
#include "ingot_decide.h"
#include "runtime/embedded/core/support.h"
#include "tests/fakes/fallible_vulkan.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

enum { MOST_RESULTS = 64 };

typedef struct {
  uint32_t values[MOST_RESULTS];
  size_t count;
} Results;

typedef ingot_status Step(ingot_session *session, Results *results, ingot_error *error);

static const char *pack_path;
static int allocations, failing_allocation, live_blocks;

static void *reallocate(void *user, void *block, size_t size) {
  (void)user;
  if (size && ++allocations == failing_allocation) return NULL;
  live_blocks += (block == NULL) - (size == 0);
  if (size) return realloc(block, size);
  free(block);
  return NULL;
}

static bool note_event(void *user, const ingot_event *event) {
  Results *results = user;
  if (event->type == INGOT_EVENT_TOKEN) results->values[results->count++] = event->token;
  return true;
}

static bool note_reply_event(void *user, const ingot_reply_event *event) {
  return event->type != INGOT_REPLY_TOKEN || note_event(user, event->source);
}

static void note_dispatch(void *user, const ingot_dispatch_info *dispatch) {
  Results *results = user;
  results->values[results->count++] = (uint32_t)dispatch->flops;
}

static ingot_status generate(ingot_session *session, Results *results, ingot_error *error) {
  const ingot_model_info *model = ingot_model_describe(ingot_session_describe(session)->model);
  ingot_request request;
  ingot_request_init(&request, sizeof request, model->pack);
  request.prompt = (uint32_t[]){1, 2, 3, 1, 2};
  request.prompt_count = 5;
  request.max_tokens = 3;
  request.speculation = model->has_drafter ? INGOT_SPECULATE_DRAFT : INGOT_SPECULATE_NGRAM;
  request.never_back_off = true;
  return ingot_generate(session, &request, note_event, results, error);
}

static ingot_status talk(ingot_session *session, Results *results, ingot_error *error) {
  static const char JSON[] = "{\"logprobs\": true, \"logit_bias\": {\"7\": 1}, \"presence_penalty\": 1,"
                             " \"stop\": \"x\", \"max_tokens\": 2, \"choices\": [\"yes\", \"no\"]}";
  ingot_chat_request request = {sizeof request, &(ingot_message){"user", "Hi"}, 1, JSON, sizeof JSON - 1};
  ingot_chat *chat;
  ingot_reply *reply;
  TRY(ingot_chat_create(session, NULL, &chat, error));
  ingot_status status = ingot_chat_ask(chat, &request, NULL, &reply, error);
  if (!status) status = ingot_reply_wait(reply, note_reply_event, results, error);
  assert_int_equal(ingot_chat_describe(chat)->message_count, status ? 0 : 2);
  ingot_chat_free(chat);
  return status;
}

static ingot_status decide(ingot_session *session, Results *results, ingot_error *error) {
  ingot_question question = {sizeof question,         "[1]", 3, "Odd?", (const char *[]){"no", "yes"}, 2,
                             .evidence_is_json = true};
  ingot_decision *decision;
  TRY(ingot_decide(session, &question, &decision, error));
  memcpy(results->values, decision->logits, (results->count = 2) * sizeof(float));
  ingot_decision_free(decision);
  return INGOT_OK;
}

static ingot_status profile(ingot_session *session, Results *results, ingot_error *error) {
  return ingot_session_profile(session, 0, 0, note_dispatch, results, error);
}

static ingot_status generate_within_budget(ingot_session *session, Results *results, ingot_error *error) {
  TRY(ingot_session_set_budget(session, 1, error));
  TRY(ingot_session_step(session, error));
  return generate(session, results, error);
}

// A decision's long prompt would only repeat the same Vulkan calls, so it comes last and can be left out.
static Step *const STEPS[] = {generate, talk, profile, generate_within_budget, decide};
static Results expected[COUNT_OF(STEPS)];

static bool has_failed(void) {
  return faults.failed || (failing_allocation && allocations >= failing_allocation);
}

static bool succeeds(ingot_status status, ingot_error *error) {
  if (status == INGOT_OK) return true;
  ingot_status wanted = faults.loses_device ? INGOT_ERROR_DEVICE_LOST : INGOT_ERROR_MEMORY;
  if (!has_failed() || status != wanted || !error->message[0])
    fail_msg("status %d (%s) after a fault in %s", status, error->message,
             faults.failed ? faults.failed : "memory");
  error->message[0] = '\0';
  return false;
}

static void take_steps(ingot_session *session, size_t count) {
  for (size_t i = 0; i < count; i++) {
    Results results = {0};
    ingot_error error = {""};
    bool is_whole = succeeds(STEPS[i](session, &results, &error), &error);
    if (!expected[i].count) expected[i] = results;
    assert_in_range(results.count, is_whole ? larger(expected[i].count, 1) : 0, expected[i].count);
    assert_memory_equal(results.values, expected[i].values, results.count * sizeof *results.values);
  }
}

// Returns whether the fault was reached.
static bool use_everything(size_t step_count) {
  ingot_pack_options pack_options = {sizeof pack_options, {reallocate}};
  ingot_model_options options = {sizeof options, .threads = 2, .drafter = true};
  ingot_pack *pack = NULL;
  ingot_model *model = NULL;
  ingot_session *session = NULL;
  ingot_error error = {""};
  allocations = 0;
  if (succeeds(ingot_pack_open(pack_path, &pack_options, &pack, &error), &error) &&
      succeeds(ingot_model_load(pack, &options, &model, &error), &error) &&
      succeeds(ingot_session_create(model, NULL, &session, &error), &error))
    take_steps(session, step_count);
  ingot_session_free(session);
  ingot_model_free(model);
  ingot_pack_close(pack);
  assert_int_equal(live_blocks, 0);
  assert_int_equal(faults.live_objects, 0);
  return has_failed();
}

static void each_allocation_may_fail(void **state) {
  (void)state;
  assert_false(use_everything(COUNT_OF(STEPS)));
  int reached = 0;
  do failing_allocation = ++reached;
  while (use_everything(COUNT_OF(STEPS)));
  failing_allocation = 0;
  printf("%d allocations\n", reached - 1);
  assert_true(reached > 50);
}

static int fail_each_call(bool loses_device) {
  int call = 0;
  do faults = (Faults){++call, loses_device};
  while (use_everything(COUNT_OF(STEPS) - 1));
  printf("%d calls\n", call - 1);
  return call;
}

static void each_vulkan_call_may_run_out_of_memory(void **state) {
  (void)state;
  assert_true(fail_each_call(false) > 200);
}

static void the_device_may_be_lost_at_any_time(void **state) {
  (void)state;
  assert_true(fail_each_call(true) > 30);
}

int main(int argc, char **argv) {
  if (argc != 2) return EXIT_FAILURE;
  pack_path = argv[1];
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_allocation_may_fail),
      cmocka_unit_test(each_vulkan_call_may_run_out_of_memory),
      cmocka_unit_test(the_device_may_be_lost_at_any_time),
  };
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  fallible_vulkan_finish();
  return failures;
}
