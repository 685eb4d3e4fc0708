#include "compiler/graph/rewrite.h"

Graph graph_rewrite(const Graph *graph, Rewriter *rewriter, void *user) {
  Arena *arena = graph->arena;
  Rewrite rewrite = {{arena}, NEW(arena, const Op *, graph->ops.count)};
  rewrite.graph.weights = graph->weights;
  rewrite.graph.states = graph->states;
  for (size_t i = 0; i < graph->ops.count; i++) {
    const Op *op = graph->ops.items[i];
    Op copy = *op;
    for (size_t j = 0; j < op_input_count(op); j++) copy.inputs[j] = rewrite.mapped[op->inputs[j]->index];
    rewrite.graph.layer = op->layer;
    rewrite.graph.name = op->name;
    rewrite.mapped[i] = graph_commit(&rewrite.graph, rewriter(&rewrite, op, copy, user));
  }
  for (const Output *output = graph->outputs.items; output < END_OF(graph->outputs); output++)
    graph_output(&rewrite.graph, rewrite.mapped[output->op->index], output->encoding);
  for (size_t i = 0; i < graph->layer_outputs.count; i++)
    PUSH(arena, rewrite.graph.layer_outputs, rewrite.mapped[graph->layer_outputs.items[i]->index]);
  return rewrite.graph;
}
