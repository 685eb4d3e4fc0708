// A count sketch of a row of logits: 1 KiB that keeps its distance from another row, to within a few percent.
#pragma once

#include <stdint.h>

enum { SKETCH_BUCKETS = 256 };

// Part of a saved reference, so its layout and its hash are fixed.
typedef struct {
  float sums[SKETCH_BUCKETS];
} Sketch;

// Of the logits less their mean, since a shift of them all means nothing.
Sketch sketch_make(const float *logits, uint32_t count);

double sketch_squared_distance(const Sketch *a, const Sketch *b);
