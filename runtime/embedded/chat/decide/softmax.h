// Probabilities from logits, in a form that neither overflows nor needs memory.
#pragma once

#include <math.h>
#include <stddef.h>

typedef struct {
  const float *logits;
  size_t best; // the first of equals
  double temperature, log_total;
} Softmax;

static inline double softmax_log_probability(const Softmax *softmax, size_t index) {
  double gap = (double)softmax->logits[index] - softmax->logits[softmax->best];
  return gap / softmax->temperature - softmax->log_total;
}

static inline double softmax_probability(const Softmax *softmax, size_t index) {
  return exp(softmax_log_probability(softmax, index));
}

static inline Softmax softmax_of(const float *logits, size_t count, double temperature) {
  Softmax softmax = {logits, .temperature = temperature};
  for (size_t i = 0; i < count; i++)
    if (logits[i] > logits[softmax.best]) softmax.best = i;
  double total = 0;
  for (size_t i = 0; i < count; i++) total += softmax_probability(&softmax, i);
  softmax.log_total = log(total);
  return softmax;
}
