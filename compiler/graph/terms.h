// Writes a group's ops as a formula.
#pragma once

#include "compiler/graph/fusion.h"
#include "compiler/graph/stages.h"

// Whether an op's result is needed outside its cluster, and where it then is.
typedef struct {
  bool is_stored;
  uint32_t activation;
  uint32_t history;           // a convolution: the activation that stands for its state
  uint32_t last_stage;        // that reads it
  const Cluster *last_reader; // in that stage, if it is the only one and may overwrite it
} Storage;

// Adds the constants that the formula needs to the stage. `storage` is by op.
Formula formula_of_group(const Graph *graph, const Storage *storage, const Group *group, Stage *stage);
