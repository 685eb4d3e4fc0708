// How large an op's elements can be, and usually are, judging by the weights alone.
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/weights/source.h"

typedef struct {
  float *most, *usual; // for each element; `most` is a true bound, and may be infinite
  float length;        // a bound on the length of the row, once each element is divided by its usual size
} Bounds;

typedef struct {
  Arena *arena;
  const TensorSource *source;
  unsigned threads;
  Bounds *known; // by op
  Error *error;
} Bounder;

// NULL on failure. It reads only the matrices that lie between the op and the norms before it.
const Bounds *bounds_of(const Bounder *bounder, const Op *op);
