#include "compiler/tune/batch.h"

#include "compiler/backend/variant.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// An idle GPU takes about this long to raise its clocks.
#define WARM_UP_SECONDS 0.1

typedef void Action(const Batch *batch, Candidate *candidate);

typedef struct {
  const Batch *batch;
  Candidate *candidate;
  Action *action;
  pthread_t thread;
  bool started;
} Errand;

static void *run_errand(void *user) {
  const Errand *errand = user;
  errand->action(errand->batch, errand->candidate);
  return NULL;
}

static void for_each_at_once(const Batch *batch, Action *action) {
  Arena arena = {0};
  Errand *errands = NEW(&arena, Errand, batch->candidates.count);
  for (size_t i = 0; i < batch->candidates.count; i++) {
    if (!candidate_runs(&batch->candidates.items[i])) continue;
    errands[i] = (Errand){batch, &batch->candidates.items[i], action};
    errands[i].started = !pthread_create(&errands[i].thread, NULL, run_errand, &errands[i]);
    if (!errands[i].started) run_errand(&errands[i]);
  }
  for (size_t i = 0; i < batch->candidates.count; i++)
    if (errands[i].started) pthread_join(errands[i].thread, NULL);
  arena_free(&arena);
}

static uint64_t mix_words(uint64_t hash, const uint32_t *words, size_t count) {
  for (size_t i = 0; i < count; i++) hash = (hash ^ words[i]) * UINT64_C(0x100000001b3);
  return hash;
}

static uint64_t fingerprint(const Variant *variant) {
  uint64_t hash = 1;
  for (size_t i = 0; i < variant->kernels.count; i++)
    hash = mix_words(hash, variant->kernels.items[i].code.items, variant->kernels.items[i].code.count);
  for (size_t i = 0; i < variant->programs.count; i++) {
    const Program *program = &variant->programs.items[i];
    for (size_t j = 0; j < program->tasks.count; j++)
      hash = mix_words(hash, program->tasks.items[j].groups, COUNT_OF(program->tasks.items[j].groups));
  }
  return hash;
}

static bool check_resident(const Variant *variant, Error *error) {
  size_t decoders = 0;
  for (size_t i = 0; i < variant->programs.count; i++)
    decoders += variant->programs.items[i].role == PACK_ROLE_DECODE;
  return decoders > 1 || fail(error, "the resident kernel does not suit this shape");
}

static void build_candidate(const Batch *batch, Candidate *candidate) {
  Error *reason = &candidate->reason;
  Variant variant = variant_begin(&batch->proxy->model, &candidate->target);
  candidate->dropped = !target_check(&candidate->target, reason) || !variant_plan_buffers(&variant, reason) ||
                       !variant_plan_programs(&variant, reason) || !variant_encode(&variant, reason) ||
                       (candidate->needs_resident && !check_resident(&variant, reason));
  candidate->fingerprint = fingerprint(&variant);
  bytes_append(&candidate->arena, &candidate->section, variant.section.items, variant.section.count);
  arena_free(&variant.arena);
}

static void find_twin(const Batch *batch, Candidate *candidate) {
  for (const Candidate *other = batch->candidates.items; other < candidate && candidate_runs(candidate);
       other++)
    if (candidate_runs(other) && other->fingerprint == candidate->fingerprint) candidate->twin = other;
}

// The runtime carries on with the ordinary decode program after a time-out, and only its log tells.
static void watch_log(void *user, ingot_log_level level, const char *message) {
  const Batch *batch = user;
  if (level != INGOT_LOG_NOTICE || !batch->running || !strstr(message, "timed out")) return;
  batch->running->dropped = !fail(&batch->running->reason, "its resident kernel timed out");
}

bool batch_open(Batch *batch, Error *error) {
  Arena *arena = &batch->proxy->recipe.job->arena;
  for_each_at_once(batch, build_candidate);
  LIST(Bytes) sections = {0};
  for (size_t i = 0; i < batch->candidates.count; i++) {
    Candidate *candidate = &batch->candidates.items[i];
    find_twin(batch, candidate);
    if (candidate_runs(candidate)) PUSH(arena, sections, candidate->section);
  }
  const char *path = proxy_write_pack(batch->proxy, sections.items, sections.count, error);
  if (!path) return false;
  ingot_error cause;
  ingot_pack_options options = {sizeof options, .log = watch_log, .user = batch};
  ingot_status status = ingot_pack_open(path, &options, &batch->pack, &cause);
  unlink(path);
  return status == INGOT_OK || fail(error, "%s", cause.message);
}

static void load_candidate(const Batch *batch, Candidate *candidate) {
  ingot_error cause;
  ingot_model_options options = {sizeof options, batch->device, candidate->target.name};
  if (ingot_model_load(batch->pack, &options, &candidate->model, &cause) != INGOT_OK ||
      ingot_session_create(candidate->model, NULL, &candidate->session, &cause) != INGOT_OK)
    candidate->dropped = !fail(&candidate->reason, "%s", cause.message);
}

Candidate *batch_load_first(Batch *batch, Error *error) {
  for (size_t i = 0; i < batch->candidates.count; i++) {
    Candidate *candidate = &batch->candidates.items[i];
    if (candidate_runs(candidate)) load_candidate(batch, candidate);
    if (candidate_runs(candidate)) return candidate;
    if (candidate->dropped) *error = candidate->reason;
  }
  return NULL;
}

static void unload_candidate(const Batch *batch, Candidate *candidate) {
  (void)batch;
  ingot_session_free(candidate->session);
  ingot_model_free(candidate->model);
  candidate->session = NULL;
  candidate->model = NULL;
}

void batch_close(Batch *batch) {
  for_each_at_once(batch, unload_candidate);
  for (size_t i = 0; i < batch->candidates.count; i++) {
    unload_candidate(batch, &batch->candidates.items[i]);
    arena_free(&batch->candidates.items[i].arena);
  }
  ingot_pack_close(batch->pack);
  batch->pack = NULL;
}

static void check_all(Batch *batch) {
  for (size_t i = 0; i < batch->candidates.count; i++) {
    Candidate *candidate = batch->running = &batch->candidates.items[i];
    if (candidate_runs(candidate) &&
        !benchmark_check(candidate->session, batch->proxy, &candidate->target, &candidate->reason))
      candidate->dropped = true;
  }
}

// Alternating spreads a drift in the clocks over all of the candidates.
static void time_round(Batch *batch, size_t index, size_t round) {
  Measure measure = batch->workload.measures[index];
  for (size_t i = 0; i < batch->candidates.count; i++) {
    Candidate *candidate = batch->running = &batch->candidates.items[i];
    double seconds = 0;
    if (candidate_runs(candidate) &&
        !measure_time(candidate->session, batch->proxy, measure, &seconds, &candidate->reason))
      candidate->dropped = true;
    candidate->samples[index][round] = seconds / measure.tokens;
  }
}

static int ascending(const void *a, const void *b) {
  double difference = *(const double *)a - *(const double *)b;
  return (difference > 0) - (difference < 0);
}

// Medians, and the spread of the middle rounds, leave out the odd round that something else disturbed.
static void summarize(Candidate *candidate, const Workload *workload) {
  double logarithm = 0, spread = 0, weights = 0;
  for (size_t i = 0; i < workload_size(workload); i++) {
    double *samples = candidate->samples[i], weight = workload->measures[i].weight;
    qsort(samples, BATCH_ROUNDS, sizeof *samples, ascending);
    candidate->seconds[i] = samples[BATCH_ROUNDS / 2];
    logarithm += weight * log(candidate->seconds[i]);
    spread += weight * (samples[BATCH_ROUNDS - 2] - samples[1]) / 2 / candidate->seconds[i];
    weights += weight;
  }
  candidate->score = exp(logarithm / weights);
  candidate->noise = spread / weights;
}

static void time_all(Batch *batch) {
  const Workload *workload = &batch->workload;
  for (double start = seconds_now(); seconds_now() - start < WARM_UP_SECONDS;) time_round(batch, 0, 0);
  for (size_t i = 0; i < workload_size(workload); i++)
    for (size_t round = 0; round < BATCH_ROUNDS; round++) time_round(batch, i, round);
  for (size_t i = 0; i < batch->candidates.count; i++)
    if (candidate_runs(&batch->candidates.items[i])) summarize(&batch->candidates.items[i], workload);
}

bool batch_run(Batch *batch, const Workload *workload, Error *error) {
  batch->workload = workload_fit(workload, batch->proxy->recipe.context);
  bool opened = batch_open(batch, error);
  if (opened) {
    for_each_at_once(batch, load_candidate);
    check_all(batch);
    time_all(batch);
    batch->running = NULL;
  }
  batch_close(batch);
  return opened;
}
