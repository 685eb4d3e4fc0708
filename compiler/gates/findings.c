#include "compiler/gates/findings.h"

#include "compiler/base/half.h"
#include "compiler/base/numbers.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
  Job *job;
  const Reference *reference;
  Findings *findings;
  double margin;
  bool finite;
  double kl, agreements, log_probability, reference_log_probability;
  uint32_t slices;
  double *slice_shifts, *slice_errors, spread; // the last two are sums of mean squares
} Tally;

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
static void compare_whole_row(Tally *tally, const float *logits, const uint16_t *expected) {
  uint32_t count = tally->reference->exam->vocabulary;
  for (uint32_t i = 0; i < tally->slices; i++)
    tally->slice_shifts[i] = slice_mean(logits, expected, count, i, 0, false);
  qsort(tally->slice_shifts, tally->slices, sizeof(double), compare_numbers);
  double shift = tally->slice_shifts[tally->slices / 2];
  for (uint32_t i = 0; i < tally->slices; i++)
    tally->slice_errors[i] += slice_mean(logits, expected, count, i, shift, true);
  for (uint32_t id = 0; id < count; id++) tally->spread += pow(half_to_float(expected[id]), 2) / count;
}

static void compare(void *user, size_t passage, uint32_t row, const float *logits) {
  Tally *tally = user;
  const Exam *exam = tally->reference->exam;
  const Reply *reply = &tally->reference->replies[passage];
  const Prediction *prediction = &reply->predictions.items[row];
  if (!(tally->finite &= logits_are_finite(logits, exam->vocabulary))) return;
  Comparison comparison = prediction_compare(prediction, logits, exam->vocabulary, reply->tokens.items[row]);
  bool agrees = comparison.choice == prediction->ids[0];
  if (passage < exam->prompt_count) {
    PromptFindings *prompt = &tally->findings->prompts[passage];
    bool clear = prediction_margin(prediction) >= tally->margin;
    prompt->forced[row] = comparison.choice;
    prompt->clear_steps += clear;
    prompt->flips += clear && !agrees;
    return;
  }
  tally->findings->positions++;
  tally->kl += comparison.kl;
  tally->agreements += agrees;
  tally->log_probability += comparison.next_log_probability;
  tally->reference_log_probability += prediction->next_log_probability;
  const uint16_t *whole_row = reference_whole_row(tally->reference, passage, row);
  if (whole_row) compare_whole_row(tally, logits, whole_row);
}

static void report_progress(void *user, uint64_t done, uint64_t total) {
  job_count(((Tally *)user)->job, "comparing", done, total, "tokens");
}

// The cap keeps it a number that JSON can hold.
static double perplexity(double mean_log_probability) { return exp(fmin(-mean_log_probability, 700)); }

static void sum_up(const Tally *tally, Findings *findings) {
  double positions = (double)findings->positions;
  findings->kl = tally->kl / positions;
  findings->top1 = tally->agreements / positions;
  findings->perplexity = perplexity(tally->log_probability / positions);
  findings->reference_perplexity = perplexity(tally->reference_log_probability / positions);
  for (uint32_t i = 0; i < tally->slices; i++)
    if (tally->slice_errors[i] > tally->slice_errors[findings->worst_slice]) findings->worst_slice = i;
  findings->vocabulary_error = sqrt(tally->slice_errors[findings->worst_slice] / fmax(tally->spread, 1e-12));
}

static bool run_prompt(Subject *subject, const Passage *passage, Tokens expected, PromptFindings *prompt,
                       Error *error) {
  if (!subject->run_freely(subject, passage, expected, prompt->forced, &prompt->run, error)) return false;
  Tokens actual = prompt->run.tokens;
  while (prompt->agreed < actual.count && prompt->agreed < expected.count &&
         actual.items[prompt->agreed] == expected.items[prompt->agreed])
    prompt->agreed++;
  return true;
}

bool findings_gather(Job *job, const Reference *reference, Subject *subject, double margin,
                     Findings *findings, Error *error) {
  Arena *arena = &job->arena;
  const Exam *exam = reference->exam;
  *findings = (Findings){NEW(arena, PromptFindings, exam->prompt_count)};
  for (size_t i = 0; i < exam->prompt_count; i++)
    findings->prompts[i].forced = NEW(arena, uint32_t, reference->replies[i].tokens.count);
  uint32_t slices = divide_up(exam->vocabulary, SLICE_IDS);
  Tally tally = {job,
                 reference,
                 findings,
                 margin,
                 true,
                 .slices = slices,
                 NEW(arena, double, slices),
                 NEW(arena, double, slices)};
  Observer observer = {compare, .progress = report_progress, .user = &tally};
  if (!subject->score(subject, reference_spans(arena, reference), exam->passages.count, observer, error))
    return false;
  if (!tally.finite) return fail(error, "the logits under test are NaN or infinite");
  sum_up(&tally, findings);
  for (size_t i = 0; i < exam->prompt_count; i++) {
    if (!run_prompt(subject, &exam->passages.items[i], reference->replies[i].tokens, &findings->prompts[i],
                    error))
      return false;
    job_count(job, "running freely", i + 1, exam->prompt_count, "prompts");
  }
  return true;
}
