#include "compiler/graph/prepare.h"

#include "compiler/graph/rewrite.h"

// Attention's softmax works in powers of two.
static const double log2_e = 1.4426950408889634;

static const Op *stored(Graph *graph, const Op *x, Encoding encoding) {
  return graph_op(graph, (Op){OP_STORE, x->width, {x}, .heads.encoding = encoding});
}

static const Op *stored_by_head(Graph *graph, const Op *x, Encoding encoding, const State *state,
                                uint32_t rotary) {
  return graph_op(graph, (Op){OP_STORE,
                              x->width,
                              {x},
                              .state = encoding == ENCODING_QUERIES ? NULL : state,
                              .heads = {state->head_size, rotary, encoding}});
}

// Scores are the same in any order of a head's elements, so the cache takes the order that RoPE leaves.
static uint32_t rotary_of(const Op *x) {
  while (op_is_pointwise(x)) x = x->inputs[0];
  return x->kind == OP_ROTATE ? x->heads.rotary : 0;
}

static bool is_operand(const Op *x) {
  return x->kind == OP_ATTENTION || (x->kind == OP_INPUT && x->heads.encoding == ENCODING_OPERAND);
}

static bool is_whole_product(const Op *x) {
  return x->kind == OP_LINEAR && !op_routing(x) && x->width == x->weight->rows;
}

static const Op *sliced(Graph *graph, const Op *x, uint32_t width, View view) {
  if (x->width == 1 && x->is_constant) return x;
  if (op_unsliced(x) != x) x = graph_multiply(graph, x, graph_number(graph, 1)); // which has to be stored
  if (is_whole_product(x))
    return graph_op(graph, (Op){OP_LINEAR, width, {x->inputs[0]}, x->weight, .view = view});
  const Op *product = x, *other = op_is_pointwise(x) ? x->inputs[1] : NULL;
  while (op_is_pointwise(product) && product->inputs[1] && product->inputs[1]->is_constant)
    product = product->inputs[0];
  if (!is_whole_product(product) || !other || (other->width != x->width && other->width != 1))
    return graph_slice(graph, x, width, view);
  return graph_pointwise(graph, x->kind, sliced(graph, x->inputs[0], width, view),
                         sliced(graph, other, width, view));
}

// A copy of the ops that lead from `source` to `op`.
static const Op *recomputed(Graph *graph, const Op *op, const Op *source) {
  if (op == source || op->is_constant) return op;
  Op copy = *op;
  for (size_t i = 0; i < op_input_count(op); i++) copy.inputs[i] = recomputed(graph, op->inputs[i], source);
  return graph_op(graph, copy);
}

// A product takes over only a norm that no other stage reads, so experts do not share their router's.
static const Op *operand_of_experts(Graph *graph, const Op *x, uint32_t columns) {
  double epsilon;
  const Op *mean =
      x->kind == OP_MULTIPLY && x->inputs[1]->is_constant ? op_rms_mean(x->inputs[0], &epsilon) : NULL;
  if (mean) x = recomputed(graph, x, mean->inputs[0]);
  return graph_op(
      graph, (Op){OP_STORE, x->width, {x}, .heads = {x->width > columns ? columns : 0, 0, ENCODING_OPERAND}});
}

static const Op *prepare_op(Rewrite *rewrite, const Op *op, Op copy, void *user) {
  Graph *graph = &rewrite->graph;
  const Op **operands = user, *x = copy.inputs[0];
  if (op->kind == OP_SLICE && !op->is_constant) return sliced(graph, x, op->width, op->view);
  if (op->kind == OP_LINEAR && !is_operand(x)) {
    const Op **operand = &operands[2 * op->inputs[0]->index + (op_routing(op) != NULL)];
    if (!*operand)
      *operand = op_routing(op) ? operand_of_experts(graph, x, op->weight->columns)
                                : stored(graph, x, ENCODING_OPERAND);
    copy.inputs[0] = *operand;
  } else if (op->kind == OP_ROUTE) {
    copy.inputs[0] = stored(graph, x, ENCODING_F32);
    copy.inputs[1] = copy.inputs[1] == x ? copy.inputs[0] : stored(graph, copy.inputs[1], ENCODING_F32);
  } else if (op->kind == OP_CACHE) {
    copy.inputs[0] = stored_by_head(graph, x, ENCODING_KEYS, op->state, rotary_of(x));
    copy.inputs[1] = stored_by_head(graph, copy.inputs[1], ENCODING_VALUES, op->state, 0);
  } else if (op->kind == OP_RECURRENCE) {
    for (size_t i = 0; i < op_input_count(op); i++)
      copy.inputs[i] = stored(graph, copy.inputs[i], ENCODING_F32);
  } else if (op->kind == OP_ATTENTION) {
    copy.inputs[0] = stored_by_head(graph, graph_scale(graph, x, op->scoring.scale * log2_e),
                                    ENCODING_QUERIES, op->state, copy.inputs[1]->inputs[0]->heads.rotary);
  }
  return graph_op(graph, copy);
}

Graph graph_prepare(const Graph *graph) {
  Graph prepared = graph_rewrite(graph, prepare_op, NEW(graph->arena, const Op *, 2 * graph->ops.count));
  for (size_t i = 0; i < prepared.outputs.count; i++) {
    Output *output = &prepared.outputs.items[i];
    output->op = graph_commit(&prepared, stored(&prepared, output->op, output->encoding));
  }
  return prepared;
}
