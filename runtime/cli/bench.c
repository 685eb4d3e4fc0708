// Times the public API by the wall clock: random tokens, an emptied cache, the median after one warm-up.
#include "runtime/cli/bench.h"

#include "runtime/cli/json_output.h"
#include "runtime/cli/model_flags.h"
#include "runtime/cli/packs.h"
#include "runtime/cli/sampling_flags.h"

#include <math.h>
#include <string.h>

typedef enum { PREFILL, DECODE, VERIFY, BATCH, EMBED } Work;

#define DRAFT_ROUND "draft-round@1024"
#define LONG_DECODE "tg128@32768"

enum { DRAFT_DEPTH = 1024, DRAFT_TOKENS = 128, VERIFY_ROWS = 8, FIRST_PROMPT = 16, REPEAT_LIMIT = 1000 };

enum { LONG_DEPTH = 32768, LONG_TOKENS = 128 };

static const struct Measurement {
  const char *key;
  Work work;
  uint32_t depth, count, sessions;
} MEASUREMENTS[] = {
    {"pp128", PREFILL, 0, 128},
    {"pp1024", PREFILL, 0, 1024},
    {"pp4096", PREFILL, 0, 4096},
    {"tg128", DECODE, 0, 128},
    {"tg128@3968", DECODE, 3968, 128},
    {LONG_DECODE, DECODE, LONG_DEPTH, LONG_TOKENS},
    {"verify8@1024", VERIFY, 1024, 128},
    {"tg128x8", BATCH, 0, 128, 8},
    {"tg128x32", BATCH, 0, 128, BENCH_MOST_SESSIONS},
    {"embed32", EMBED, 0, 32},
    {"embed128", EMBED, 0, 128},
    {NULL},
};

static bool starts_with_key(const char *list, const char *key) {
  return strcspn(list, ",") == strlen(key) && strncmp(list, key, strlen(key)) == 0;
}

static const char *next_key(const char *list) {
  const char *comma = strchr(list, ',');
  return comma ? comma + 1 : NULL;
}

bool bench_wants(const Bench *bench, const char *key) {
  for (const char *list = bench->only; list; list = next_key(list))
    if (starts_with_key(list, key)) return true;
  return !bench->only;
}

static void check_keys(const char *list) {
  for (; list; list = next_key(list)) {
    const struct Measurement *measurement = MEASUREMENTS;
    while (measurement->key && !starts_with_key(list, measurement->key)) measurement++;
    if (!measurement->key && !starts_with_key(list, "first-token") && !starts_with_key(list, DRAFT_ROUND))
      die(EXIT_USAGE,
          "--only has no key '%.*s'; the keys are first-token, pp128, pp1024, pp4096, tg128, "
          "tg128@3968, " LONG_DECODE ", verify8@1024, tg128x8, tg128x32, embed32, embed128 and " DRAFT_ROUND,
          (int)strcspn(list, ","), list);
  }
}

static bool keep_event(void *last, const ingot_event *event) {
  *(ingot_event *)last = *event;
  return true;
}

uint32_t bench_generate(const Bench *bench, uint32_t prompt_count, uint32_t count) {
  ingot_request request = bench->request;
  request.prompt = bench->tokens;
  request.prompt_count = prompt_count;
  request.max_tokens = count;
  ingot_event last;
  ingot_error error;
  check(ingot_generate(bench->session, &request, keep_event, &last, &error), &error);
  if (last.generated != count) die(EXIT_FAILURE, "got %u tokens instead of %u", last.generated, count);
  return last.passes;
}

static double measure_once(const Bench *bench, const struct Measurement *measurement) {
  uint32_t depth = measurement->depth;
  uint32_t count = measurement->count;
  if (measurement->work == EMBED) return bench_embed(bench, count);
  if (depth != LONG_DEPTH) ingot_session_reset(bench->session); // that prompt is too long to read each time
  if (depth) bench_generate(bench, depth, 0);
  double start = seconds_now();
  if (measurement->work == PREFILL) bench_generate(bench, count, 1);
  if (measurement->work == DECODE) bench_generate(bench, depth + 1, count);
  for (uint32_t done = VERIFY_ROWS; measurement->work == VERIFY && done <= count; done += VERIFY_ROWS) {
    ingot_error error;
    check(ingot_session_score(bench->session, bench->tokens, depth + done, VERIFY_ROWS, NULL, &error),
          &error);
  }
  return count / (seconds_now() - start);
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median(double *values, size_t count) {
  qsort(values, count, sizeof *values, ascending);
  return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

// It follows the first figure, which has brought the GPU's clocks up.
static void report_peaks(Bench *bench) {
  bench->has_measured_peaks = true;
  Amounts peaks = bench->peaks = measure_peaks(bench->session);
  if (peaks.bytes == 0 || peaks.flops == 0) return;
  if (bench->result)
    json_object_update_new(bench->result, json_pack("{sf sf s{}}", "peak_gb_per_second", peaks.bytes / 1e9,
                                                    "peak_tflop_per_second", peaks.flops / 1e12, "shares"));
  else
    printf("%-14s %9.1f GB/s\n%-14s %9.2f TFLOP/s\n", "bandwidth", peaks.bytes / 1e9, "arithmetic",
           peaks.flops / 1e12);
}

// The sessions of a batch share the weights, which are nearly all that a token reads at position 0.
static Amounts batched_cost(const Bench *bench, const struct Measurement *measurement) {
  Amounts cost = token_cost(bench->session, "decode", BENCH_BATCH_PROMPT + measurement->count / 2);
  double shared = token_cost(bench->session, "decode", 0).bytes;
  return (Amounts){cost.bytes - shared + shared / measurement->sessions, cost.flops};
}

// What one token or text asks of the device. Reading is bound by arithmetic, and one session's generating by
// bandwidth. A batch may be bound by either.
static Amounts unit_cost(const Bench *bench, const struct Measurement *measurement) {
  uint32_t count = measurement->count, middle = measurement->depth + count / 2;
  switch (measurement->work) {
  case PREFILL: return (Amounts){.flops = token_cost(bench->session, "prefill", middle).flops};
  case EMBED: return (Amounts){.flops = count * token_cost(bench->session, "embed", count - 1).flops};
  case DECODE: return (Amounts){.bytes = token_cost(bench->session, "decode", middle).bytes};
  case VERIFY: return (Amounts){.bytes = token_cost(bench->session, "score", middle).bytes};
  default: return batched_cost(bench, measurement);
  }
}

// Zeros if the peaks could not be measured.
static Amounts shares_of_peaks(const Bench *bench, const struct Measurement *measurement, double rate) {
  if (bench->peaks.bytes == 0 || bench->peaks.flops == 0) return (Amounts){0};
  Amounts cost = unit_cost(bench, measurement);
  return (Amounts){rate * cost.bytes / bench->peaks.bytes, rate * cost.flops / bench->peaks.flops};
}

static void measure(Bench *bench, const struct Measurement *measurement) {
  const ingot_model_info *model = describe_model(bench->session);
  const char *obstacle = NULL;
  if (measurement->depth == LONG_DEPTH && !bench->only) return;
  if (measurement->work == VERIFY && !model->score_rows) obstacle = "the variant cannot score";
  if (measurement->depth + measurement->count > model->context) obstacle = "the context is too short";
  double rates[REPEAT_LIMIT];
  if (bench->embeds != (measurement->work == EMBED)) {
    if (!bench->only) return;
    obstacle = bench->embeds ? "the pack generates no text" : "the pack gives no embeddings";
  } else if (measurement->work == BATCH) {
    if (!bench->only && model->device->type != INGOT_DEVICE_DISCRETE) return;
    obstacle = bench_batch(bench, measurement->sessions, rates);
  }
  if (obstacle) {
    (void)fprintf(stderr, "ingot: skipped %s: %s\n", measurement->key, obstacle);
    return;
  }
  if (measurement->work != BATCH) {
    measure_once(bench, measurement);
    for (uint32_t i = 0; i < bench->repeats; i++) rates[i] = measure_once(bench, measurement);
  }
  double rate = median(rates, bench->repeats);
  if (!bench->has_measured_peaks) report_peaks(bench);
  Amounts shares = shares_of_peaks(bench, measurement, rate);
  double share = fmax(shares.bytes, shares.flops);
  if (bench->result) {
    json_object_set_new(bench->result, measurement->key, json_real(rate));
    if (share > 0)
      json_object_set_new(json_object_get(bench->result, "shares"), measurement->key, json_real(share));
    return;
  }
  printf("%-14s %9.1f %s/s (min %.1f, max %.1f)", measurement->key, rate, bench->embeds ? "texts" : "tok",
         rates[0], rates[bench->repeats - 1]);
  if (share > 0)
    printf(", %.0f%% of the %s", 100 * share, shares.flops > shares.bytes ? "arithmetic" : "bandwidth");
  printf("\n");
  flush_output();
}

// The drafter is loaded only now, so that it affects no other figure.
static void measure_draft_round(Bench *bench, const ingot_pack *pack, ModelFlags *model) {
  bool has_drafter = ingot_pack_describe(pack)->drafter_bytes;
  if (!has_drafter || describe_model(bench->session)->context < DRAFT_DEPTH + DRAFT_TOKENS) {
    if (has_drafter || bench->only)
      (void)fprintf(stderr, "ingot: skipped " DRAFT_ROUND ": %s\n",
                    has_drafter ? "the context is too short" : "the pack has no drafter");
    return;
  }
  close_session(bench->session);
  model->speculate = "draft";
  bench->session = open_session(pack, model);
  bench->request.speculation = INGOT_SPECULATE_DRAFT;
  bench->request.never_back_off = true;
  double times[1 + REPEAT_LIMIT];
  for (uint32_t i = 0; i <= bench->repeats; i++) {
    bench_generate(bench, DRAFT_DEPTH, 0);
    double start = seconds_now();
    uint32_t rounds = bench_generate(bench, DRAFT_DEPTH + 1, DRAFT_TOKENS);
    times[i] = (seconds_now() - start) / rounds;
  }
  double seconds = median(times + 1, bench->repeats);
  if (bench->result)
    json_object_set_new(bench->result, DRAFT_ROUND, json_real(seconds));
  else
    printf(DRAFT_ROUND " %7.3f ms (min %.3f, max %.3f)\n", 1e3 * seconds, 1e3 * times[1],
           1e3 * times[bench->repeats]);
  flush_output();
}

static void report_start(const Bench *bench, double first_token) {
  const ingot_model_info *model = describe_model(bench->session);
  uint64_t memory =
      model->variant->weight_bytes + ingot_session_cost(ingot_session_describe(bench->session)->model, NULL);
  if (bench->result) {
    json_object_update_new(bench->result, json_pack("{ss ss sI sf}", "device", model->device->name, "variant",
                                                    model->variant->name, "memory_bytes", (json_int_t)memory,
                                                    "first-token", first_token));
    return;
  }
  printf("%-14s %s\n%-14s %s\n", "device", model->device->name, "variant", model->variant->name);
  printf("%-14s %9.0f MiB\n%-14s %9.3f s\n", "memory", in_mib(memory), "first-token", first_token);
  flush_output();
}

static uint32_t *random_tokens(size_t count, uint32_t vocabulary) {
  uint32_t *tokens = resize(NULL, count, sizeof *tokens);
  uint64_t state = 1;
  for (size_t i = 0; i < count; i++) {
    state = state * UINT64_C(6364136223846793005) + 1;
    tokens[i] = (uint32_t)(state >> 33) % vocabulary;
  }
  return tokens;
}

int command_bench(int argc, char **argv) {
  Bench bench = {0};
  ModelFlags model = {0};
  SamplingFlags sampling = {.temperature = {true, 0},
                            .top_p = {true, 1},
                            .top_k = {true, 0},
                            .min_p = {true, 0},
                            .presence_penalty = {true, 0},
                            .frequency_penalty = {true, 0},
                            .repetition_penalty = {true, 1},
                            .seed = {true, 1}};
  Count repeats = {.value = 5};
  bool json = false;
  bool profile = false;
  const Option options[] = {
      {"only", OPTION_TEXT, &bench.only, "KEY,...",
       "measure only these; with --profile, these programs or roles"},
      {"repeats", OPTION_COUNT, &repeats, "N", "take the median of N runs; by default 5"},
      {"temperature", OPTION_NUMBER, &sampling.temperature, "T", "sample; by default decoding is greedy"},
      {"top-p", OPTION_NUMBER, &sampling.top_p, "P", "keep the likeliest tokens that add up to P"},
      {"top-k", OPTION_COUNT, &sampling.top_k, "K", "keep the K likeliest tokens"},
      {"profile", OPTION_FLAG, &profile, NULL, "time each kernel instead"},
      {"json", OPTION_FLAG, &json, NULL, "print one JSON object at the end"},
      SPECULATE_OPTION(model),
      MODEL_OPTIONS(model),
      {NULL},
  };
  const char *path = parse_with_operand(argc, argv, "a pack", options);
  if (repeats.value < 1 || repeats.value > REPEAT_LIMIT)
    die(EXIT_USAGE, "--repeats must be from 1 to %d", REPEAT_LIMIT);
  if (!profile) check_keys(bench.only);
  bench.repeats = (uint32_t)repeats.value;
  bench.result = json ? json_object() : NULL;

  double start = seconds_now();
  ingot_pack *pack = open_pack(path, model.verbose);
  if (bench.only && bench_wants(&bench, LONG_DECODE) && !model.context.is_set)
    model.context = (Count){true, LONG_DEPTH + LONG_TOKENS};
  bench.session = open_session(pack, &model);
  uint32_t context = describe_model(bench.session)->context;
  bench.tokens = random_tokens(context, ingot_pack_describe(pack)->vocabulary_size);
  bench.request = make_request(pack, &sampling);
  bench.request.ignore_stop = true;
  bench.request.speculation = chosen_speculation(pack, &model);
  bench.embeds = ingot_pack_describe(pack)->embedding_size;
  uint32_t first_prompt = context < FIRST_PROMPT ? context : FIRST_PROMPT;
  if (bench.embeds)
    bench_embed_pass(&bench, first_prompt, 1);
  else
    bench_generate(&bench, first_prompt, 1);
  report_start(&bench, seconds_now() - start);

  if (profile) bench_profile(&bench);
  for (const struct Measurement *measurement = MEASUREMENTS; !profile && measurement->key; measurement++)
    if (bench_wants(&bench, measurement->key)) measure(&bench, measurement);
  if (!profile && bench_wants(&bench, DRAFT_ROUND)) measure_draft_round(&bench, pack, &model);
  if (json) print_json(bench.result);
  free(bench.tokens);
  close_session(bench.session);
  ingot_pack_close(pack);
  return EXIT_SUCCESS;
}
