// Log probabilities from a row of finite logits.
#pragma once

#include "ingot.h"

typedef struct {
  const float *logits;
  uint32_t count, best;  // `best` is the first of equals
  double scale, log_sum; // the sum is of exp((logit - the best's) * scale)
} Softmax;

Softmax ingot_softmax(const float *logits, uint32_t count, double temperature);

static inline double ingot_logprob_of(const Softmax *softmax, uint32_t token) {
  return ((double)softmax->logits[token] - softmax->logits[softmax->best]) * softmax->scale -
         softmax->log_sum;
}

// Stores the likeliest `wanted` tokens whose bits in `skipped` are clear, and returns how many there were.
uint32_t ingot_top_logprobs(const Softmax *softmax, const uint32_t *skipped, ingot_logprob *top,
                            uint32_t wanted);
