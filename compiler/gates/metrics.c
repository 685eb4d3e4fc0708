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
  bool finite;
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

static void compare(void *user, size_t sample, uint32_t row, const float *logits) {
  Totals *totals = user;
  const TestSet *set = totals->reference->set;
  const Reply *reply = &totals->reference->replies[sample];
  const Prediction *prediction = &reply->predictions.items[row];
  if (!(totals->finite &= logits_are_finite(logits, set->vocabulary))) return;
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
  totals->metrics->positions++;
  totals->kl += comparison.kl;
  totals->agreements += agrees;
  totals->log_probability += comparison.next_log_probability;
  totals->reference_log_probability += prediction->next_log_probability;
  const uint16_t *whole_row = reference_whole_row(totals->reference, sample, row);
  if (whole_row) compare_whole_row(totals, logits, whole_row);
}

static void report_progress(void *user, uint64_t done, uint64_t total) {
  job_count(((Totals *)user)->job, "comparing", done, total, "tokens");
}

// The cap keeps it a number that JSON can hold.
static double perplexity(double mean_log_probability) { return exp(fmin(-mean_log_probability, 700)); }

static void sum_up(const Totals *totals, Metrics *metrics) {
  double positions = (double)metrics->positions;
  metrics->kl = totals->kl / positions;
  metrics->top1 = totals->agreements / positions;
  metrics->perplexity = perplexity(totals->log_probability / positions);
  metrics->reference_perplexity = perplexity(totals->reference_log_probability / positions);
  for (uint32_t i = 0; i < totals->slices; i++)
    if (totals->slice_errors[i] > totals->slice_errors[metrics->worst_slice]) metrics->worst_slice = i;
  metrics->vocabulary_error = sqrt(totals->slice_errors[metrics->worst_slice] / fmax(totals->spread, 1e-12));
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

bool metrics_measure(Job *job, const Reference *reference, Candidate *candidate, double margin,
                     Metrics *metrics, Error *error) {
  Arena *arena = &job->arena;
  const TestSet *set = reference->set;
  *metrics = (Metrics){NEW(arena, PromptMetrics, set->prompt_count)};
  for (size_t i = 0; i < set->prompt_count; i++)
    metrics->prompts[i].forced = NEW(arena, uint32_t, reference->replies[i].tokens.count);
  uint32_t slices = divide_up(set->vocabulary, SLICE_IDS);
  Totals totals = {job,
                   reference,
                   metrics,
                   margin,
                   true,
                   .slices = slices,
                   NEW(arena, double, slices),
                   NEW(arena, double, slices)};
  Observer observer = {compare, .progress = report_progress, .user = &totals};
  if (!candidate->score(candidate, reference_spans(arena, reference), set->samples.count, observer, error))
    return false;
  if (!totals.finite) return fail(error, "the logits under test are NaN or infinite");
  sum_up(&totals, metrics);
  for (size_t i = 0; i < set->prompt_count; i++) {
    if (!run_prompt(candidate, &set->samples.items[i], reference->replies[i].tokens, &metrics->prompts[i],
                    error))
      return false;
    job_count(job, "running freely", i + 1, set->prompt_count, "prompts");
  }
  return true;
}
