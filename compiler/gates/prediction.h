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

// A row for the reference to keep: the logits less their mean, in f16.
void logits_pack(const float *logits, uint32_t count, uint16_t *row);

Prediction prediction_make(const float *logits, uint32_t count, uint32_t next);

// The top probability minus the second.
double prediction_margin(const Prediction *prediction);

bool prediction_includes(const Prediction *prediction, uint32_t count, uint32_t id);

// The divergence is over the prediction's ids and one class for all others.
Comparison prediction_compare(const Prediction *prediction, const float *logits, uint32_t count,
                              uint32_t next);

// What that divergence lacks of the one over the whole vocabulary: the part within the last class. `row` has
// the prediction's logits, and `scratch` room for twice `count`.
double prediction_tail_kl(const Prediction *prediction, const uint16_t *row, const float *logits,
                          uint32_t count, float *scratch);

// The largest difference in the log probability of one of the prediction's ids.
double prediction_distance(const Prediction *prediction, const float *logits, uint32_t count);
