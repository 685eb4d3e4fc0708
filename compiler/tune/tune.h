// Finds a target's best tuning keys for a model's shape on the present device, by coordinate descent.
#pragma once

#include "compiler/tune/batch.h"

typedef struct {
  const char *device;      // as ingot_model_options has it
  LIST(const char *) keys; // none: all of them
  // Called after each batch. The first candidate is the one to beat; `winner` is NULL if all were dropped.
  void (*report)(void *user, const char *title, const Batch *batch, const Candidate *winner);
  void *user;
} TuneOptions;

typedef struct {
  const char *device;
  Target base, tuned;
} TuneResult;

// The base is the first of the recipe's targets that the device runs.
bool tune(const Recipe *recipe, const TuneOptions *options, TuneResult *result, Error *error);
