// The library does not link libm, so it has the little of exp and log that this needs.
#include "runtime/embedded/core/logprobs.h"

#include <float.h>

#define LN_2 0.6931471805599453
#define NEGLIGIBLE (-28.0F) // a million such terms add under 1e-6 to a sum that is at least 1

// For x from NEGLIGIBLE to 0: a power of two, times Taylor's series for what is left.
static float exp_of(float x) {
  int halvings = (int)(0.5F - x * (float)(1 / LN_2));
  float r = x + (float)halvings * (float)LN_2;
  union {
    uint32_t bits;
    float value;
  } power = {(uint32_t)(127 - halvings) << 23};
  float tail = 1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720)));
  return power.value * (1 + r * (1 + r * (0.5F + r * tail)));
}

// For x of 1 or more: twice the series of atanh((x - 1) / (x + 1)).
static double log_of(double x) {
  int halvings = 0;
  for (; x > 2; halvings++) x /= 2;
  double z = (x - 1) / (x + 1), sum = 0;
  for (int n = 17; n > 0; n -= 2) sum = sum * z * z + 1.0 / n;
  return halvings * LN_2 + 2 * z * sum;
}

Softmax ingot_softmax(const float *logits, uint32_t count, double temperature) {
  Softmax softmax = {logits, count, .scale = 1 / (temperature > DBL_MIN ? temperature : DBL_MIN)};
  for (uint32_t i = 1; i < count; i++)
    if (logits[i] > logits[softmax.best]) softmax.best = i;
  double sum = 0;
  for (uint32_t i = 0; i < count; i++) {
    double gap = ingot_logprob_of(&softmax, i);
    if (gap > NEGLIGIBLE) sum += exp_of((float)gap);
  }
  softmax.log_sum = log_of(sum);
  return softmax;
}

uint32_t ingot_top_logprobs(const Softmax *softmax, const uint32_t *skipped, ingot_logprob *top,
                            uint32_t wanted) {
  const float *logits = softmax->logits;
  uint32_t found = 0;
  for (uint32_t token = 0; wanted && token < softmax->count; token++) {
    if (found == wanted && logits[token] <= logits[top[found - 1].token]) continue;
    if (skipped[token / 32] >> token % 32 & 1) continue;
    if (found < wanted) found++;
    uint32_t place = found - 1;
    for (; place && logits[token] > logits[top[place - 1].token]; place--) top[place] = top[place - 1];
    top[place] = (ingot_logprob){token, (float)ingot_logprob_of(softmax, token)};
  }
  return found;
}
