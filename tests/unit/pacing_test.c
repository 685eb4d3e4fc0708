// Submissions and chunks on GPUs of every speed, by the fake device's clock.
#include "runtime/embedded/core/model.h"
#include "tests/fakes/fake_device.h"

#include <stdlib.h>

#define WATCHDOG_SECONDS 2.0

// What kernels reach. They are those of an H100, with and without its tensor cores.
typedef struct {
  float flops, attention_flops, bandwidth;
} Speed;

static const Speed BEST = {330e12F, 100e12F, 1700e9F}, PORTABLE = {24e12F, 4e12F, 600e9F};

static struct {
  void *bytes;
  ingot_pack *pack;
  ingot_model *model;
  ingot_session *session;
  Speed speed;
  float slowdown;
  uint32_t stalls; // dispatches that are still to take a second more

  uint32_t tokens[LARGE_CONTEXT + 1], count;
  uint32_t chunks, smallest_chunk, read; // of the last prompt
} t;

static float resident_share; // of the time of the other decode program; 0 leaves it out of the pack

static float dispatch_seconds(const PackProgram *program, const PackStep *step, uint32_t rows,
                              uint32_t position) {
  enum { TILE = 128 };
  bool attends = step->flops_per_position > 0;
  uint32_t computed = attends ? rows : smaller((rows + TILE - 1) / TILE * TILE, program->rows);
  float share = (float)computed / (float)program->rows;
  float flops = share * (step->flops * (attends ? share : 1) + step->flops_per_position * (float)position);
  float bytes = step->bytes + step->bytes_per_position * (float)position;
  float seconds =
      larger(flops / (attends ? t.speed.attention_flops : t.speed.flops), bytes / t.speed.bandwidth);
  if (!strcmp(t.model->variant->bytes + program->name, "resident")) seconds *= resident_share;
  bool stalls = t.stalls > 0;
  t.stalls -= stalls;
  return t.slowdown * (seconds + 2e-6F) + (float)stalls;
}

static int tear_down(void **state) {
  (void)state;
  ingot_session_free(t.session);
  ingot_model_free(t.model);
  ingot_pack_close(t.pack);
  free(t.bytes);
  memset(&t, 0, sizeof t);
  return 0;
}

// Without exact timestamps, the host also learns late that a slice has finished, as in a browser.
static void start(Speed speed, float slowdown, int timestamps, bool can_rewind) {
  tear_down(NULL);
  fake = (Fake){
      .dispatch_seconds = dispatch_seconds, .timestamps = timestamps, .has_resident = resident_share > 0};
  fake.latency = timestamps == TIMESTAMPS_EXACT ? 0 : timestamps == TIMESTAMPS_COARSE ? 0.002 : 0.1;
  t.speed = speed;
  t.slowdown = slowdown;
  size_t size;
  t.bytes = fake_large_pack(can_rewind, &size);
  assert_int_equal(ingot_pack_open_memory(t.bytes, size, NULL, &t.pack, NULL), INGOT_OK);
  assert_int_equal(ingot_model_load(t.pack, NULL, &t.model, NULL), INGOT_OK);
  assert_int_equal(ingot_session_create(t.model, NULL, &t.session, NULL), INGOT_OK);
}

static bool receive(void *user, const ingot_event *event) {
  (void)user;
  if (event->type == INGOT_EVENT_PROMPT) {
    t.smallest_chunk = smaller(t.smallest_chunk, event->prompt_done - larger(t.read, event->prompt_cached));
    t.read = event->prompt_done;
    t.chunks++;
  }
  if (event->type != INGOT_EVENT_TOKEN) return true;
  assert_int_equal(event->token, fake_next_token(t.tokens, t.count));
  t.tokens[t.count++] = event->token;
  return true;
}

// Reads this many tokens that are not cached, and generates some.
static void turn(uint32_t unread, uint32_t generated) {
  for (uint32_t i = t.count > 0; i < unread; i++, t.count++) t.tokens[t.count] = 1000 + t.count % 1000;
  t.chunks = t.read = 0;
  t.smallest_chunk = UINT32_MAX;
  ingot_request request;
  ingot_request_init(&request, sizeof request, t.pack);
  request.prompt = t.tokens;
  request.prompt_count = t.count;
  request.max_tokens = generated;
  assert_int_equal(ingot_generate(t.session, &request, receive, NULL, NULL), INGOT_OK);
  assert_int_equal(t.count, request.prompt_count + generated);
}

static void forget(void) {
  ingot_session_reset(t.session);
  t.count = 0;
}

#define TEST(name) static void name(void **state __attribute__((unused)))
#define FOR_EACH_CLOCK(timestamps)                                                                           \
  for (int timestamps = TIMESTAMPS_EXACT; (timestamps) <= TIMESTAMPS_NONE; (timestamps)++)

TEST(a_first_prompt_that_fills_the_context_resets_no_gpu) {
  FOR_EACH_CLOCK(timestamps) {
    for (int slowdown = 1; slowdown <= 1000; slowdown *= 10) {
      start(PORTABLE, (float)slowdown, timestamps, true);
      turn(LARGE_CONTEXT - 4, 4);
      assert_true(fake.longest_submission < WATCHDOG_SECONDS / 2);
    }
  }
}

TEST(nor_does_a_program_that_last_ran_at_the_start_of_the_context) {
  FOR_EACH_CLOCK(timestamps) {
    start(PORTABLE, 1000, timestamps, true);
    turn(200, 2);
    turn(30, 2);
    while (t.count < LARGE_CONTEXT / 2) turn(8, 1);
    turn(LARGE_CHUNK, 2);
    assert_true(fake.longest_submission < WATCHDOG_SECONDS / 2);
  }
}

TEST(chunks_are_whole_wherever_their_dispatches_are_short_enough) {
  FOR_EACH_CLOCK(timestamps) {
    for (int slowdown = 1; slowdown <= 1000; slowdown *= 10) {
      start(BEST, (float)slowdown, timestamps, true);
      turn(4 * LARGE_CHUNK, 2);
      assert_true(t.chunks == 4 && t.smallest_chunk == LARGE_CHUNK);
      assert_true(fake.longest_submission < WATCHDOG_SECONDS / 4);
    }
  }
}

TEST(and_to_the_end_of_a_long_context) {
  FOR_EACH_CLOCK(timestamps) {
    start(BEST, 10, timestamps, true);
    turn(LARGE_CONTEXT, 1);
    assert_int_equal(t.chunks, LARGE_CONTEXT / LARGE_CHUNK);
  }
}

TEST(chunks_shrink_no_more_than_they_must) {
  start(PORTABLE, 1000, TIMESTAMPS_EXACT, true); // the largest product takes 0.27 seconds for each 128 rows
  turn(LARGE_CHUNK, 1);
  assert_true(t.chunks == 8 && t.smallest_chunk == 128);
}

TEST(a_stall_in_a_probe_shrinks_no_chunk) {
  FOR_EACH_CLOCK(timestamps) {
    start(BEST, 1, timestamps, true);
    t.stalls = 1;
    turn(LARGE_CHUNK, 1);
    assert_int_equal(t.chunks, 1);
  }
}

TEST(a_fast_gpu_is_soon_left_alone) {
  start(BEST, 1, TIMESTAMPS_EXACT, true);
  turn(LARGE_CHUNK, 128);
  double first = fake.seconds;
  assert_in_range(fake.slices, 1, 24);
  forget();
  fake.seconds = fake.slices = fake.most_queued = 0;
  turn(LARGE_CHUNK, 128);
  assert_true(fake.slices == 0 && fake.most_queued == RUNNER_QUEUE_LIMIT);
  assert_true(first < 1.01 * fake.seconds); // the probes
}

TEST(a_state_that_cannot_be_rewound_survives_probes) {
  for (int slowdown = 1; slowdown <= 1000; slowdown *= 1000) {
    start(PORTABLE, (float)slowdown, TIMESTAMPS_EXACT, false);
    turn(300, 2);
    turn(3 * LARGE_CHUNK, 2);
    assert_true(t.chunks < (slowdown == 1 ? 8 : 48) && fake.longest_submission < WATCHDOG_SECONDS / 2);
  }
}

static void start_with_resident(float share) {
  resident_share = share;
  start(BEST, 1, TIMESTAMPS_EXACT, true);
  resident_share = 0;
}

// Which program decodes last in a reply of so many tokens.
static bool ends_on_resident(uint32_t tokens) {
  ingot_request request;
  ingot_request_init(&request, sizeof request, t.pack);
  request.prompt = t.tokens;
  request.prompt_count = 1;
  request.ignore_stop = true;
  request.max_tokens = tokens;
  assert_int_equal(ingot_generate(t.session, &request, NULL, NULL, NULL), INGOT_OK);
  request.max_tokens = 1;
  fake.log[0] = 0;
  assert_int_equal(ingot_generate(t.session, &request, NULL, NULL, NULL), INGOT_OK);
  return strstr(fake.log, "resident");
}

TEST(the_resident_kernel_is_kept_only_where_it_is_faster) {
  start_with_resident(0.6F);
  assert_true(ends_on_resident(1));
  start_with_resident(1.2F);
  assert_false(ends_on_resident(2000));
}

TEST(after_a_time_out_it_rests_for_longer_each_time) {
  start_with_resident(0.6F);
  fake.slow_program = "resident";
  assert_false(ends_on_resident(300)); // it has failed twice by now
  fake.slow_program = NULL;
  assert_false(ends_on_resident(900));
  assert_true(ends_on_resident(100));
}

TEST(a_budget_needs_timestamps) {
  start(BEST, 1, TIMESTAMPS_NONE, true);
  assert_int_equal(ingot_session_set_budget(t.session, 0.004, NULL), INGOT_ERROR_UNSUPPORTED);
}

int main(void) {
#define CASE(name) cmocka_unit_test_teardown(name, tear_down)
  const struct CMUnitTest tests[] = {
      CASE(a_first_prompt_that_fills_the_context_resets_no_gpu),
      CASE(nor_does_a_program_that_last_ran_at_the_start_of_the_context),
      CASE(chunks_are_whole_wherever_their_dispatches_are_short_enough),
      CASE(and_to_the_end_of_a_long_context),
      CASE(chunks_shrink_no_more_than_they_must),
      CASE(a_stall_in_a_probe_shrinks_no_chunk),
      CASE(a_fast_gpu_is_soon_left_alone),
      CASE(a_state_that_cannot_be_rewound_survives_probes),
      CASE(the_resident_kernel_is_kept_only_where_it_is_faster),
      CASE(after_a_time_out_it_rests_for_longer_each_time),
      CASE(a_budget_needs_timestamps),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
