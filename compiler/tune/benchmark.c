#include "compiler/tune/benchmark.h"

#include "compiler/base/numbers.h"

#include <math.h>
#include <string.h>

#define LOGITS_BOUND 0.01
#define INT8_LOGITS_BOUND 0.08
#define CHECKED_TOP_P 0.3F
#define TIMED_TOP_P 0.95F

enum { SCORE_ROWS = 8 };

// The runtime reads one new token with the decode program, and more with the smallest prefill that fits.
static const struct {
  uint32_t tokens;
  bool scores;
} STEPS[] = {{1}, {SCORE_ROWS, true}, {5}, {27}, {1}, {101}, {1}, {411}, {DEEPEST}, {SCORE_ROWS, true}, {1}};

enum { LAST_STEPS = 2, LAST_TOKENS = SCORE_ROWS + 1, MOST_ROWS = COUNT_OF(STEPS) + 2 * (SCORE_ROWS - 1) };

typedef struct {
  float *logits;
  uint32_t vocabulary, token;
} Sample;

static bool succeeded(ingot_status status, const ingot_error *cause, Error *error) {
  return status == INGOT_OK || fail(error, "%s", cause->message);
}

// Greedy, whatever the recipe's defaults are.
static ingot_request request_for(const Proxy *proxy, uint32_t prompt_count, uint32_t max_tokens) {
  return (ingot_request){sizeof(ingot_request),    proxy->tokens, prompt_count,           .seed = 1,
                         .max_tokens = max_tokens, .top_p = 1,    .repetition_penalty = 1};
}

static bool keep_sample(void *user, const ingot_event *event) {
  Sample *sample = user;
  if (!sample || event->type != INGOT_EVENT_TOKEN) return true;
  memcpy(sample->logits, event->logits, sample->vocabulary * sizeof(float));
  sample->token = event->token;
  return true;
}

static bool generate(ingot_session *session, ingot_request request, Sample *sample, Error *error) {
  ingot_error cause;
  return succeeded(ingot_generate(session, &request, keep_sample, sample, &cause), &cause, error);
}

static bool score(ingot_session *session, const Proxy *proxy, uint32_t end, uint32_t rows, float *logits,
                  Error *error) {
  ingot_error cause;
  return succeeded(ingot_session_score(session, proxy->tokens, end, rows, logits, &cause), &cause, error);
}

// The probability of the tokens that are likelier than the sampled one.
static double mass_before(const Sample *sample) {
  double before = 0, total = 0;
  for (uint32_t i = 0; i < sample->vocabulary; i++) {
    double odds = exp((double)sample->logits[i] - sample->logits[sample->token]);
    total += odds;
    if (odds > 1) before += odds;
  }
  return before / total;
}

static bool sample_after(ingot_session *session, const Proxy *proxy, uint32_t end, float *logits,
                         Error *error) {
  ingot_request request = request_for(proxy, end, 1);
  request.temperature = 1;
  request.top_p = CHECKED_TOP_P;
  request.logits = true;
  Sample sample = {logits, proxy->recipe.model.vocab_size};
  if (!generate(session, request, &sample, error)) return false;
  return mass_before(&sample) <= CHECKED_TOP_P + LOGITS_BOUND ||
         fail(error, "it sampled a token from outside top-p at position %u", end - 1);
}

size_t benchmark_logit_count(const Proxy *proxy) {
  return (size_t)MOST_ROWS * proxy->recipe.model.vocab_size;
}

bool benchmark_logits(ingot_session *session, const Proxy *proxy, float *logits, Error *error) {
  uint32_t context = proxy->recipe.context, end = 0;
  for (size_t i = 0; i < COUNT_OF(STEPS); i++) {
    uint32_t limit = i + LAST_STEPS < COUNT_OF(STEPS) ? context - smaller(context, LAST_TOKENS) : context;
    uint32_t tokens = smaller(STEPS[i].tokens, limit - end);
    if (!tokens) continue;
    end += tokens;
    if (STEPS[i].scores ? !score(session, proxy, end, tokens, logits, error)
                        : !sample_after(session, proxy, end, logits, error))
      return false;
    logits += (size_t)(STEPS[i].scores ? tokens : 1) * proxy->recipe.model.vocab_size;
  }
  return true;
}

static bool check_row(const float *row, const float *expected, uint32_t count, double bound, Error *error) {
  double difference = 0, size = 0;
  for (uint32_t i = 0; i < count; i++) {
    difference += ((double)row[i] - expected[i]) * ((double)row[i] - expected[i]);
    size += (double)expected[i] * expected[i];
  }
  return difference <= bound * bound * size ||
         fail(error, "its logits are %.1f%% away from the portable variant's", 100 * sqrt(difference / size));
}

bool benchmark_check(ingot_session *session, const Proxy *proxy, const Target *target, Error *error) {
  Arena arena = {0};
  uint32_t vocabulary = proxy->recipe.model.vocab_size;
  float *logits = NEW(&arena, float, benchmark_logit_count(proxy));
  bool right = benchmark_logits(session, proxy, logits, error);
  for (size_t row = 0; right && row < MOST_ROWS; row++)
    right = check_row(logits + row * vocabulary, proxy->expected + row * vocabulary, vocabulary,
                      target->int8 ? INT8_LOGITS_BOUND : LOGITS_BOUND, error);
  arena_free(&arena);
  return right;
}

const char *measure_name(Arena *arena, Measure measure) {
  static const char *const names[] = {
      [WORK_PREFILL] = "pp", [WORK_DECODE] = "tg", [WORK_SAMPLE] = "top-p", [WORK_SCORE] = "verify8"};
  const char *name = names[measure.work];
  if (measure.work == WORK_PREFILL) name = arena_format(arena, "%s%u", name, measure.tokens);
  return measure.depth ? arena_format(arena, "%s@%u", name, measure.depth) : name;
}

static bool do_work(ingot_session *session, const Proxy *proxy, Measure measure, Error *error) {
  uint32_t end = measure.depth + measure.tokens;
  if (measure.work == WORK_PREFILL) return generate(session, request_for(proxy, end, 0), NULL, error);
  if (measure.work == WORK_SCORE) return score(session, proxy, end, measure.tokens, NULL, error);
  ingot_request request = request_for(proxy, measure.depth + 1, measure.tokens);
  if (measure.work == WORK_SAMPLE) {
    request.temperature = 1;
    request.top_p = TIMED_TOP_P;
  }
  return generate(session, request, NULL, error);
}

bool measure_time(ingot_session *session, const Proxy *proxy, Measure measure, double *seconds,
                  Error *error) {
  if (!measure.depth)
    ingot_session_reset(session);
  else if (!generate(session, request_for(proxy, measure.depth, 0), NULL, error))
    return false;
  double start = seconds_now();
  bool done = do_work(session, proxy, measure, error);
  *seconds = seconds_now() - start;
  return done;
}
