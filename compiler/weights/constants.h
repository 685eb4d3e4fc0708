// Folds a graph's constant ops, on a checkpoint's tensors.
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/weights/source.h"

// NULL on failure.
const float *constant_values(Arena *arena, const TensorSource *source, const Op *op, Error *error);
