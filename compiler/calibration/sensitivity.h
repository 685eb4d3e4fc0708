// Which tensors suffer most from rounding, and the formats that spend a budget of bits best.
#pragma once

#include "compiler/calibration/fisher.h"
#include "compiler/calibration/importance.h"

enum { CANDIDATE_COUNT = 4 };

// The formats to choose among, smallest first.
extern const char *const CANDIDATES[CANDIDATE_COUNT];

// Tensors that must share a format.
typedef struct {
  LIST(const Weight *) weights;
  double size;                // in weights
  double kl[CANDIDATE_COUNT]; // what each format is predicted to add
  size_t chosen;              // a candidate
} TensorGroup;

typedef struct {
  LIST(TensorGroup) groups; // by KL for each weight in the smallest format, the highest first
  double bits, kl;          // of the chosen formats together
} Ranking;

double candidate_bits(size_t candidate);

bool sensitivity_rank(Job *job, const Interpreter *interpreter, const Importance *importance,
                      const Curvature *curvatures, Ranking *ranking, Error *error);

// Chooses formats of at most `bits` a weight on average.
void sensitivity_choose(Ranking *ranking, double bits);
