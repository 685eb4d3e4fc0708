// Products, queries and caches take f16, but a model that was trained in bf16 can pass 65,504.
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/weights/source.h"

// Rewrites the graph so that nothing that is narrowed to f16 can overflow, for any tokens. A bound on each
// value follows from the weights and the norms. A value that could pass the limit is scaled down by a power
// of two, which is undone after its product. If that would crush its usual values, each token is scaled by
// its own size instead.
bool keep_within_f16(Graph *graph, const TensorSource *source, unsigned threads, Error *error);
