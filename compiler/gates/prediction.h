// What the reference expects after one position, in a kilobyte, and how other logits differ from it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { LIKELIEST = 128 };

// Part of a saved reference, so its layout is fixed.
typedef struct {
  uint32_t ids[LIKELIEST]; // the likeliest first; a smaller vocabulary leaves the last ones unused
  float log_probabilities[LIKELIEST];
  float rest;                 // the probability of all other ids together
  float next_log_probability; // of the token that does follow
} Prediction;

typedef struct {
  uint32_t choice; // the id of the highest logit
  double kl, next_log_probability;
} Comparison;

bool logits_are_finite(const float *logits, uint32_t count);

// The first of the highest.
uint32_t logits_argmax(const float *logits, uint32_t count);

Prediction prediction_make(const float *logits, uint32_t count, uint32_t next);

// The top probability minus the second.
double prediction_margin(const Prediction *prediction);

bool prediction_includes(const Prediction *prediction, uint32_t count, uint32_t id);

// The divergence is over the prediction's ids and one class for all others.
Comparison prediction_compare(const Prediction *prediction, const float *logits, uint32_t count,
                              uint32_t next);
