// How much each input column of each matrix is used on a text, for the encoders to weigh their errors by.
#pragma once

#include "compiler/base/job.h"
#include "compiler/interpreter/interpreter.h"

typedef struct {
  const Graph *graph;
  float **columns; // by op: a linear's mean squares, or NULL
  uint64_t tokens;
} Importance;

// Each span is a whole window of text.
bool importance_measure(Job *job, const Interpreter *interpreter, const Span *spans, size_t count,
                        Importance *importance, Error *error);

// NULL for a weight that no linear op uses.
const float *importance_of(const Importance *importance, const Weight *weight);

// As safetensors: an F32 vector under the name of each matrix.
bool importance_write(Job *job, const Importance *importance, const char *path, Error *error);
