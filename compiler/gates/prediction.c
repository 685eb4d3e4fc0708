#include "compiler/gates/prediction.h"

#include "compiler/base/arithmetic.h"
#include "compiler/base/numbers.h"

#include <math.h>

// Under this, rounding decides the mass of the other ids.
static const double LEAST_REST = 1e-12;

// A logit that adds nothing to a softmax.
static const float LEFT_OUT = -1e9F;

bool logits_are_finite(const float *logits, uint32_t count) {
  uint32_t largest = 0;
  for (uint32_t i = 0; i < count; i++) largest = larger(largest, float_bits(logits[i]) & 0x7fffffffU);
  return largest < 0x7f800000U;
}

uint32_t logits_argmax(const float *logits, uint32_t count) {
  uint32_t best = 0;
  float peak = logits[0];
  for (uint32_t i = 1; i < count; i++)
    if (logits[i] > peak) peak = logits[best = i];
  return best;
}

void logits_pack(const float *logits, uint32_t count, uint16_t *row) {
  double sum = 0;
  for (uint32_t i = 0; i < count; i++) sum += logits[i];
  for (uint32_t i = 0; i < count; i++) row[i] = half_from_float(logits[i] - (float)(sum / count));
}

WIDEST_VECTORS static double sum_of_exponentials(const float *logits, uint32_t count, float peak) {
  double sums[LANES] = {0}, sum = 0;
  uint32_t i = 0;
  for (; i + LANES <= count; i += LANES)
    for (size_t lane = 0; lane < LANES; lane++) sums[lane] += exponential(logits[i + lane] - peak);
  for (; i < count; i++) sum += exponential(logits[i] - peak);
  for (size_t lane = 0; lane < LANES; lane++) sum += sums[lane];
  return sum;
}

// A softmax, seen through a prediction's ids.
typedef struct {
  double log_sum, rest;
} Shares;

static Shares shares_of(const float *logits, uint32_t count, uint32_t best, const uint32_t *ids) {
  double all = sum_of_exponentials(logits, count, logits[best]), listed = 0;
  for (uint32_t i = 0; i < smaller(count, LIKELIEST); i++)
    listed += exponential(logits[ids[i]] - logits[best]);
  return (Shares){logits[best] + log(all), fmax((all - listed) / all, LEAST_REST)};
}

static void find_likeliest(const float *logits, uint32_t count, uint32_t *ids) {
  for (uint32_t id = 0; id < count; id++) {
    uint32_t place = smaller(id, LIKELIEST - 1);
    if (id >= LIKELIEST && logits[id] <= logits[ids[place]]) continue;
    for (; place && logits[ids[place - 1]] < logits[id]; place--) ids[place] = ids[place - 1];
    ids[place] = id;
  }
}

Prediction prediction_make(const float *logits, uint32_t count, uint32_t next) {
  Prediction prediction = {0};
  find_likeliest(logits, count, prediction.ids);
  Shares shares = shares_of(logits, count, prediction.ids[0], prediction.ids);
  for (uint32_t i = 0; i < LIKELIEST; i++)
    prediction.log_probabilities[i] =
        i < count ? (float)(logits[prediction.ids[i]] - shares.log_sum) : -INFINITY;
  prediction.rest = (float)shares.rest;
  prediction.next_log_probability = (float)(logits[next] - shares.log_sum);
  return prediction;
}

double prediction_margin(const Prediction *prediction) {
  return exp(prediction->log_probabilities[0]) - exp(prediction->log_probabilities[1]);
}

bool prediction_includes(const Prediction *prediction, uint32_t count, uint32_t id) {
  for (uint32_t i = 0; i < smaller(count, LIKELIEST); i++)
    if (prediction->ids[i] == id) return true;
  return false;
}

Comparison prediction_compare(const Prediction *prediction, const float *logits, uint32_t count,
                              uint32_t next) {
  uint32_t choice = logits_argmax(logits, count);
  Shares shares = shares_of(logits, count, choice, prediction->ids);
  double kl = prediction->rest * log((double)prediction->rest / (float)shares.rest);
  for (uint32_t i = 0; i < smaller(count, LIKELIEST); i++) {
    double expected = prediction->log_probabilities[i];
    kl += exp(expected) * (expected - (float)(logits[prediction->ids[i]] - shares.log_sum));
  }
  return (Comparison){choice, fmax(kl, 0), (float)(logits[next] - shares.log_sum)};
}

// The sum of each logit's exponential, times how far it is above the other.
WIDEST_VECTORS static double sum_of_gaps(const float *logits, const float *others, uint32_t count,
                                         float peak) {
  double sums[LANES] = {0}, sum = 0;
  uint32_t i = 0;
  for (; i + LANES <= count; i += LANES)
    for (size_t lane = 0; lane < LANES; lane++)
      sums[lane] += exponential(logits[i + lane] - peak) * (logits[i + lane] - others[i + lane]);
  for (; i < count; i++) sum += exponential(logits[i] - peak) * (logits[i] - others[i]);
  for (size_t lane = 0; lane < LANES; lane++) sum += sums[lane];
  return sum;
}

double prediction_tail_kl(const Prediction *prediction, const uint16_t *row, const float *logits,
                          uint32_t count, float *scratch) {
  if (count <= LIKELIEST) return 0;
  float *expected = scratch, *actual = memcpy(scratch + count, logits, count * sizeof *logits);
  for (uint32_t i = 0; i < count; i++) expected[i] = half_to_float(row[i]);
  for (uint32_t i = 0; i < LIKELIEST; i++)
    expected[prediction->ids[i]] = actual[prediction->ids[i]] = LEFT_OUT;
  float expected_peak = expected[logits_argmax(expected, count)],
        actual_peak = actual[logits_argmax(actual, count)];
  double expected_sum = sum_of_exponentials(expected, count, expected_peak);
  double actual_sum = sum_of_exponentials(actual, count, actual_peak);
  double kl = sum_of_gaps(expected, actual, count, expected_peak) / expected_sum - expected_peak +
              actual_peak + log(actual_sum / expected_sum);
  return prediction->rest * fmax(kl, 0);
}

double prediction_distance(const Prediction *prediction, const float *logits, uint32_t count) {
  Shares shares = shares_of(logits, count, logits_argmax(logits, count), prediction->ids);
  double distance = 0;
  for (uint32_t i = 0; i < smaller(count, LIKELIEST); i++)
    distance =
        fmax(distance, fabs(logits[prediction->ids[i]] - shares.log_sum - prediction->log_probabilities[i]));
  return distance;
}
