#include "compiler/gates/sketch.h"

// The top bit of a multiplicative hash, mixed so that the ids of a bucket get unrelated signs.
static float sign_of(uint32_t id) {
  uint32_t hash = id * 0x9e3779b1U;
  return (hash ^ hash >> 15) * 0x85ebca6bU >> 31 ? -1.0F : 1.0F;
}

Sketch sketch_make(const float *logits, uint32_t count) {
  double sum = 0;
  for (uint32_t id = 0; id < count; id++) sum += logits[id];
  float mean = (float)(sum / count);
  Sketch sketch = {{0}};
  for (uint32_t id = 0; id < count; id++)
    sketch.sums[id % SKETCH_BUCKETS] += sign_of(id) * (logits[id] - mean);
  return sketch;
}

double sketch_squared_distance(const Sketch *a, const Sketch *b) {
  double sum = 0;
  for (uint32_t i = 0; i < SKETCH_BUCKETS; i++) {
    double difference = (double)a->sums[i] - b->sums[i];
    sum += difference * difference;
  }
  return sum;
}
