// Gets a graph ready for fusion.
#pragma once

#include "compiler/graph/graph.h"

// In the result, every input of a core, and every output, is an OP_STORE or is already in the form wanted. A
// slice of a product is a product of those rows alone, and queries carry their attention's scale.
Graph graph_prepare(const Graph *graph);
