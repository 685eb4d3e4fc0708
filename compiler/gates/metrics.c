#include "compiler/gates/metrics.h"

#include "compiler/base/half.h"
#include "compiler/base/numbers.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
  Job *job;
  const Reference *reference;
  Metrics *metrics;
  double margin;
  size_t first; // the batch's first sample
  bool finite;
  float *scratch;
  double *simulation_distances, *simulation_norms; // sums of squares, by sample
  double kl, agreements, log_probability, reference_log_probability;
  uint32_t slices;
  double *slice_shifts, *slice_errors, spread; // the last two are sums of mean squares
} Totals;

static int compare_numbers(const void *a, const void *b) {
  double first = *(const double *)a, second = *(const double *)b;
  return (first > second) - (first < second);
}

// The mean of (logit - expected - shift) over a slice, or of its square.
static double slice_mean(const float *logits, const uint16_t *expected, uint32_t count, uint32_t slice,
                         double shift, bool squared) {
  uint32_t first = slice * SLICE_IDS, end = smaller(first + SLICE_IDS, count);
  double sum = 0;
  for (uint32_t id = first; id < end; id++) {
    double difference = logits[id] - half_to_float(expected[id]) - shift;
    sum += squared ? difference * difference : difference;
  }
  return sum / (end - first);
}

// A text meets few of the rarer tokens, so their rows are checked directly. A shift of all logits means
// nothing; the median finds it even if many are wrong.
static void compare_whole_row(Totals *totals, const float *logits, const uint16_t *expected) {
  uint32_t count = totals->reference->set->vocabulary;
  for (uint32_t i = 0; i < totals->slices; i++)
    totals->slice_shifts[i] = slice_mean(logits, expected, count, i, 0, false);
  qsort(totals->slice_shifts, totals->slices, sizeof(double), compare_numbers);
  double shift = totals->slice_shifts[totals->slices / 2];
  for (uint32_t i = 0; i < totals->slices; i++)
    totals->slice_errors[i] += slice_mean(logits, expected, count, i, shift, true);
  for (uint32_t id = 0; id < count; id++) totals->spread += pow(half_to_float(expected[id]), 2) / count;
}

static void compare_with_simulation(Totals *totals, size_t sample, uint32_t row, const float *logits) {
  const Sketch *expected = &totals->reference->simulated.sketches[sample][row];
  Sketch actual = sketch_make(logits, totals->reference->set->vocabulary);
  totals->simulation_distances[sample] += sketch_squared_distance(&actual, expected);
  totals->simulation_norms[sample] += sketch_squared_distance(&(Sketch){{0}}, expected);
}

static void compare_with_source(Totals *totals, size_t sample, uint32_t row, const float *logits) {
  const TestSet *set = totals->reference->set;
  const Reply *reply = &totals->reference->replies[sample];
  const Prediction *prediction = &reply->predictions.items[row];
  Comparison comparison = prediction_compare(prediction, logits, set->vocabulary, reply->tokens.items[row]);
  bool agrees = comparison.choice == prediction->ids[0];
  if (sample < set->prompt_count) {
    PromptMetrics *prompt = &totals->metrics->prompts[sample];
    bool clear = prediction_margin(prediction) >= totals->margin;
    prompt->forced[row] = comparison.choice;
    prompt->clear_steps += clear;
    prompt->flips += clear && !agrees;
    return;
  }
  if (totals->reference->read_batch)
    comparison.kl +=
        prediction_tail_kl(prediction, reply->rows[row], logits, set->vocabulary, totals->scratch);
  if (sample == set->short_count) {
    totals->metrics->long_error += comparison.kl / (double)reply->tokens.count;
    return;
  }
  totals->metrics->positions++;
  totals->kl += comparison.kl;
  totals->agreements += agrees;
  totals->log_probability += comparison.next_log_probability;
  totals->reference_log_probability += prediction->next_log_probability;
  if (reference_spot_check(totals->reference, sample, row) < SPOT_CHECKS)
    compare_whole_row(totals, logits, reply->rows[row]);
}

// A simulation judges the long sample more tightly than the source could, which then need not read it.
static bool source_judges(const Totals *totals, size_t sample) {
  return sample < totals->reference->set->short_count || !totals->metrics->is_simulated;
}

static void compare(void *user, size_t span, uint32_t row, const float *logits) {
  Totals *totals = user;
  size_t sample = totals->first + span;
  if (!(totals->finite &= logits_are_finite(logits, totals->reference->set->vocabulary))) return;
  if (totals->metrics->is_simulated) compare_with_simulation(totals, sample, row, logits);
  if (source_judges(totals, sample)) compare_with_source(totals, sample, row, logits);
}

static void report_progress(void *user, uint64_t done, uint64_t total) {
  const Totals *totals = user;
  bool is_long = totals->first == totals->reference->set->short_count;
  job_count(totals->job, is_long ? "filling the context" : "comparing", done, total, "tokens");
}

// The cap keeps it a number that JSON can hold.
static double perplexity(double mean_log_probability) { return exp(fmin(-mean_log_probability, 700)); }

static double simulation_error(const Totals *totals, size_t sample) {
  return sqrt(totals->simulation_distances[sample] / fmax(totals->simulation_norms[sample], 1e-12));
}

static void sum_up(const Totals *totals, Metrics *metrics) {
  double positions = (double)metrics->positions;
  metrics->kl = totals->kl / positions;
  metrics->top1 = totals->agreements / positions;
  metrics->perplexity = perplexity(totals->log_probability / positions);
  metrics->reference_perplexity = perplexity(totals->reference_log_probability / positions);
  for (uint32_t i = 0; i < totals->slices; i++)
    if (totals->slice_errors[i] > totals->slice_errors[metrics->worst_slice]) metrics->worst_slice = i;
  metrics->vocabulary_error = sqrt(totals->slice_errors[metrics->worst_slice] / fmax(totals->spread, 1e-12));
  for (size_t i = 1; i < totals->reference->set->short_count; i++)
    if (simulation_error(totals, i) > simulation_error(totals, metrics->worst_sample))
      metrics->worst_sample = i;
  metrics->simulation_error = simulation_error(totals, metrics->worst_sample);
}

static bool run_prompt(Candidate *candidate, const Sample *sample, Tokens expected, PromptMetrics *prompt,
                       Error *error) {
  if (!candidate->run_freely(candidate, sample, expected, prompt->forced, &prompt->run, error)) return false;
  Tokens actual = prompt->run.tokens;
  while (prompt->agreed < actual.count && prompt->agreed < expected.count &&
         actual.items[prompt->agreed] == expected.items[prompt->agreed])
    prompt->agreed++;
  return true;
}

static bool run_prompts(const Totals *totals, Candidate *candidate, Error *error) {
  const TestSet *set = totals->reference->set;
  Metrics *metrics = totals->metrics;
  for (size_t i = 0; i < set->prompt_count; i++) {
    Tokens expected = totals->reference->replies[i].tokens;
    metrics->candidate_failed =
        !run_prompt(candidate, &set->samples.items[i], expected, &metrics->prompts[i], error);
    if (metrics->candidate_failed) return false;
    job_count(totals->job, "running freely", i + 1, set->prompt_count, "prompts");
  }
  return true;
}

// Runs the batch that starts at `totals->first`, and moves that on.
static bool run_batch(Totals *totals, Reference *reference, Candidate *candidate, const Span *spans,
                      Error *error) {
  const TestSet *set = reference->set;
  size_t first = totals->first, end = test_set_batch_end(set, first);
  Arena scratch = {0};
  bool ran = !totals->metrics->is_simulated || reference_simulate(totals->job, reference, first, end, error);
  if (ran && reference->read_batch && source_judges(totals, first))
    ran = reference->read_batch(reference, &scratch, first ? first : set->prompt_count, end, error);
  if (ran) {
    Observer observer = {compare, .progress = report_progress, .user = totals};
    ran = candidate->score(candidate, set->samples.items + first, spans + first, end - first, observer,
                           error) &&
          (totals->finite || fail(error, "the logits under test are NaN or infinite"));
    totals->metrics->candidate_failed = !ran;
  }
  arena_free(&scratch);
  totals->first = end;
  return ran;
}

static Totals totals_start(Job *job, const Reference *reference, Metrics *metrics, double margin) {
  Arena *arena = &job->arena;
  const TestSet *set = reference->set;
  Totals totals = {job,    reference,      metrics,
                   margin, .finite = true, .slices = divide_up(set->vocabulary, SLICE_IDS)};
  totals.scratch = NEW(arena, float, 2 * (size_t)set->vocabulary);
  totals.simulation_distances = NEW(arena, double, set->samples.count);
  totals.simulation_norms = NEW(arena, double, set->samples.count);
  totals.slice_shifts = NEW(arena, double, totals.slices);
  totals.slice_errors = NEW(arena, double, totals.slices);
  return totals;
}

bool metrics_measure(Job *job, Reference *reference, Candidate *candidate, const Thresholds *thresholds,
                     Metrics *metrics, Error *error) {
  Arena *arena = &job->arena;
  const TestSet *set = reference->set;
  *metrics = (Metrics){NEW(arena, PromptMetrics, set->prompt_count),
                       .is_simulated = candidate->is_pack && reference->simulated.sketches};
  for (size_t i = 0; i < set->prompt_count; i++)
    metrics->prompts[i].forced = NEW(arena, uint32_t, reference->replies[i].tokens.count);
  Totals totals = totals_start(job, reference, metrics, thresholds->margin);
  const Span *spans = reference_spans(arena, reference);
  while (totals.first < set->short_count)
    if (!run_batch(&totals, reference, candidate, spans, error)) return false;
  sum_up(&totals, metrics);
  if (!run_prompts(&totals, candidate, error)) return false;

  // Only a pack has kernels and tables that can go wrong far into the context.
  size_t judged = metrics->is_simulated ? set->samples.count : reference->answered;
  metrics->read_long_sample = candidate->is_pack && judged > set->short_count &&
                              metrics->simulation_error <= thresholds->max_simulation_error;
  if (!metrics->read_long_sample) return true;
  if (!run_batch(&totals, reference, candidate, spans, error)) return false;
  if (metrics->is_simulated) metrics->long_error = simulation_error(&totals, set->short_count);
  return true;
}
