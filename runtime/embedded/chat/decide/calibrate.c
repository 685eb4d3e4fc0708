// Fits the temperature of decisions to labelled rows.
#include "ingot_decide.h"

#include "runtime/embedded/core/logprobs.h"
#include "runtime/embedded/core/support.h"

#include <math.h>

// The temperatures tried are exp(step / STEPS_PER_E).
enum { FIRST_STEP = -60, LAST_STEP = 99, STEPS_PER_E = 40, BINS = 10 };

typedef struct {
  double accuracy, nll, ece;
} Quality;

static Quality measure(const ingot_labelled_row *rows, size_t count, double temperature) {
  Quality sum = {0};
  double excess[BINS] = {0}; // of confidence over right answers
  for (size_t i = 0; i < count; i++) {
    Softmax softmax = ingot_softmax(rows[i].logits, (uint32_t)rows[i].option_count, temperature);
    double confidence = exp(ingot_logprob_of(&softmax, softmax.best));
    bool is_right = softmax.best == rows[i].label;
    excess[smaller((int)(confidence * BINS), BINS - 1)] += confidence - is_right;
    sum.accuracy += is_right;
    sum.nll -= ingot_logprob_of(&softmax, (uint32_t)rows[i].label);
  }
  for (int bin = 0; bin < BINS; bin++) sum.ece += fabs(excess[bin]);
  return (Quality){sum.accuracy / (double)count, sum.nll / (double)count, sum.ece / (double)count};
}

static bool is_valid(const ingot_labelled_row *row) {
  bool valid = row->logits && row->label < row->option_count;
  for (size_t i = 0; valid && i < row->option_count; i++) valid = isfinite(row->logits[i]);
  return valid;
}

ingot_status ingot_calibrate(const ingot_labelled_row *rows, size_t count, ingot_calibration *calibration,
                             ingot_error *error) {
  if (!rows || !count) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "there are no labelled rows");
  if (!calibration || calibration->size < offsetof(ingot_calibration, accuracy))
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "set the calibration's `size` to its sizeof");
  for (size_t i = 0; i < count; i++)
    if (!is_valid(&rows[i]))
      return ingot_fail(error, INGOT_ERROR_ARGUMENT, "row %zu needs finite logits, and a label among them",
                        i);

  Quality before = measure(rows, count, 1);
  ingot_calibration best = {smaller(calibration->size, sizeof best), .accuracy = before.accuracy,
                            .nll_before = before.nll, .nll_after = INFINITY, .ece_before = before.ece};
  for (int step = FIRST_STEP; step <= LAST_STEP; step++) {
    double temperature = exp((double)step / STEPS_PER_E);
    Quality quality = measure(rows, count, temperature);
    if (quality.nll >= best.nll_after) continue;
    best.temperature = temperature;
    best.nll_after = quality.nll;
    best.ece_after = quality.ece;
  }
  memcpy(calibration, &best, best.size);
  return INGOT_OK;
}
