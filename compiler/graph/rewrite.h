// Makes a new graph from an old one, an op at a time.
#pragma once

#include "compiler/graph/graph.h"

typedef struct {
  Graph graph;
  const Op **mapped; // by the old op's index
} Rewrite;

// Gives what stands for `op` in the new graph. `copy` is `op` on the new graph's inputs.
typedef const Op *Rewriter(Rewrite *rewrite, const Op *op, Op copy, void *user);

Graph graph_rewrite(const Graph *graph, Rewriter *rewriter, void *user);
