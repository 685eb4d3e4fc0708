// Which tensors suffer most from rounding, and the formats that spend a budget of bits best.
#pragma once

#include "compiler/calibration/allocation.h"
#include "compiler/calibration/fisher.h"
#include "compiler/calibration/importance.h"

typedef struct {
  const Graph *graph;
  LIST(TensorGroup) groups; // by KL for each weight in 4 bits, the highest first
  double bits, kl;          // of the chosen formats together
} Ranking;

typedef struct {
  double bits;                      // for each weight, on average
  const Quantization *quantization; // whose rules leave tensors out of the ranking, or NULL
  bool needs_few_kernels;           // tensors that a pack joins get one format; see allocate_bits too
  const Importance *importance;     // that the rounding will use, or NULL if it will have error feedback
} Budget;

// Ranks the tensors, and chooses their formats.
bool sensitivity_rank(Job *job, const Interpreter *interpreter, const Curvature *curvatures, Budget budget,
                      Ranking *ranking, Error *error);
