#include "compiler/graph/graph.h"

#include "compiler/base/numbers.h"

#include <assert.h>

size_t op_input_count(const Op *op) {
  size_t count = 0;
  while (count < OP_MOST_INPUTS && op->inputs[count]) count++;
  return count;
}

const char *op_kind_name(OpKind kind) {
  static const char *const names[OP_KIND_COUNT] = {[OP_NUMBER] = "number",
                                                   [OP_TENSOR] = "tensor",
                                                   [OP_TABLE] = "table",
                                                   [OP_INPUT] = "input",
                                                   [OP_POSITION] = "position",
                                                   [OP_TURNS] = "turns",
                                                   [OP_GATHER] = "gather",
                                                   [OP_LINEAR] = "linear",
                                                   [OP_CACHE] = "cache",
                                                   [OP_ATTENTION] = "attention",
                                                   [OP_CONVOLUTION] = "convolution",
                                                   [OP_RECURRENCE] = "recurrence",
                                                   [OP_EXP] = "exp",
                                                   [OP_SOFTPLUS] = "softplus",
                                                   [OP_POOL] = "pool",
                                                   [OP_ADD] = "add",
                                                   [OP_MULTIPLY] = "multiply",
                                                   [OP_MAXIMUM] = "maximum",
                                                   [OP_SIGMOID] = "sigmoid",
                                                   [OP_RSQRT] = "rsqrt",
                                                   [OP_NORMAL_CDF] = "normal_cdf",
                                                   [OP_ROTATE] = "rotate",
                                                   [OP_MEAN] = "mean",
                                                   [OP_SLICE] = "slice",
                                                   [OP_ROUTE] = "route",
                                                   [OP_CHOSEN] = "chosen",
                                                   [OP_MIX] = "mix",
                                                   [OP_STORE] = "store"};
  return names[kind];
}

const Op *op_rms_mean(const Op *op, double *epsilon) {
  if (op->kind != OP_MULTIPLY || op->inputs[1]->kind != OP_RSQRT) return NULL;
  const Op *sum = op->inputs[1]->inputs[0];
  if (sum->kind != OP_ADD || sum->inputs[1]->kind != OP_NUMBER) return NULL;
  const Op *mean = sum->inputs[0];
  *epsilon = sum->inputs[1]->number;
  return mean->kind == OP_MEAN && mean->mean.of_squares && mean->inputs[0] == op->inputs[0] ? mean : NULL;
}

const Op *graph_op(Graph *graph, Op description) {
  Op *op = NEW(graph->arena, Op, 1);
  *op = description;
  op->index = NOT_COMMITTED;
  op->layer = graph->layer;
  op->name = graph->name;
  op->is_constant =
      op->kind <= OP_TABLE || op_is_pointwise(op) || op->kind == OP_MEAN || op->kind == OP_SLICE;
  for (size_t i = 0; i < op_input_count(op); i++) op->is_constant &= op->inputs[i]->is_constant;
  return op;
}

// The graph made its ops and weights, and hands them out as const only so that nothing else changes them.
const Op *graph_commit(Graph *graph, const Op *op) {
  if (op->index != NOT_COMMITTED) return op;
  for (size_t i = 0; i < op_input_count(op); i++) graph_commit(graph, op->inputs[i]);
  ((Op *)op)->index = (uint32_t)graph->ops.count;
  PUSH(graph->arena, graph->ops, op);
  Weight *weight = (Weight *)op->weight;
  if (weight && !weight->is_listed) {
    weight->is_listed = true;
    PUSH(graph->arena, graph->weights, weight);
  }
  State *state = (State *)op->state;
  if (state && state->index == NOT_COMMITTED) {
    state->index = (uint32_t)graph->states.count;
    PUSH(graph->arena, graph->states, state);
  }
  return op;
}

void graph_output(Graph *graph, const Op *op, Encoding encoding) {
  Output output = {graph_commit(graph, op), encoding};
  PUSH(graph->arena, graph->outputs, output);
}

const Op *graph_head(const Graph *graph) {
  size_t index = graph->outputs.items[0].op->index;
  while (graph->ops.items[index]->kind != OP_LINEAR) index--;
  return graph->ops.items[index];
}

const Weight *graph_weight(Graph *graph, uint32_t rows, uint32_t columns, const char *name) {
  Weight *weight = NEW(graph->arena, Weight, 1);
  *weight = (Weight){name, rows, columns};
  return weight;
}

const Op *graph_number(Graph *graph, double number) {
  return graph_op(graph, (Op){OP_NUMBER, 1, .number = number});
}

const Op *graph_tensor(Graph *graph, const Weight *weight) {
  return graph_op(graph, (Op){OP_TENSOR, weight->rows * weight->columns, .weight = weight});
}

const Op *graph_table(Graph *graph, uint32_t width, const float *values) {
  return graph_op(graph, (Op){OP_TABLE, width, .table = values});
}

const Op *graph_input(Graph *graph, uint32_t width, Encoding encoding) {
  return graph_op(graph, (Op){OP_INPUT, width, .heads.encoding = encoding});
}

const Op *graph_position(Graph *graph, uint32_t width) { return graph_op(graph, (Op){OP_POSITION, width}); }

const Op *graph_turns(Graph *graph, uint32_t pairs, const double *frequencies) {
  return graph_op(graph, (Op){OP_TURNS, 2 * pairs, .frequencies = frequencies});
}

const Op *graph_gather(Graph *graph, const Weight *table) {
  return graph_op(graph, (Op){OP_GATHER, table->columns, .weight = table});
}

const Op *graph_gather_by_position(Graph *graph, const Weight *table, uint32_t first_row) {
  return graph_op(graph, (Op){OP_GATHER, table->columns, .weight = table, .lookup = {true, first_row}});
}

const Op *graph_gather_by_segment(Graph *graph, const Weight *table) {
  return graph_op(graph, (Op){OP_GATHER, table->columns, .weight = table, .lookup.by_segment = true});
}

const Op *graph_pool(Graph *graph, const Op *x, Pooling pooling) {
  return graph_op(graph, (Op){OP_POOL, x->width, {x}, .pooling = pooling});
}

const Op *graph_linear(Graph *graph, const Op *x, const Weight *weight) {
  assert(x->width == weight->columns);
  return graph_op(graph, (Op){OP_LINEAR, weight->rows, {x}, weight, .view = view_from(0, weight->rows)});
}

static const State *new_state(Graph *graph, State description) {
  State *state = NEW(graph->arena, State, 1);
  *state = description;
  state->index = NOT_COMMITTED;
  return state;
}

const State *graph_kv_state(Graph *graph, uint32_t heads, uint32_t head_size, uint32_t window) {
  return new_state(graph, (State){STATE_KEYS_AND_VALUES, .heads = heads, .head_size = head_size,
                                  .reach = window ? window - 1 : REACH_ALL});
}

const Op *graph_cache(Graph *graph, const State *state, const Op *k, const Op *v) {
  assert(k->width == state->heads * state->head_size && v->width == k->width);
  return graph_op(graph, (Op){OP_CACHE, 0, {k, v}, .state = state});
}

const Op *graph_attention(Graph *graph, const Op *q, const Op *cache, AttentionScores scoring) {
  assert(cache->kind == OP_CACHE && q->width % cache->inputs[0]->width == 0);
  return graph_op(graph, (Op){OP_ATTENTION, q->width, {q, cache}, .state = cache->state, .scoring = scoring});
}

const Op *graph_with_sinks(Graph *graph, const Op *attention, const Op *sinks) {
  assert(sinks->is_constant && sinks->width * attention->state->head_size == attention->width);
  Op description = *attention;
  description.inputs[2] = sinks;
  return graph_op(graph, description);
}

const Op *graph_convolution(Graph *graph, const Op *x, const Op *taps) {
  assert(taps->is_constant && taps->width % x->width == 0);
  State history = {STATE_INPUTS, .heads = 1, .head_size = x->width, .reach = taps->width / x->width - 1};
  return graph_op(graph, (Op){OP_CONVOLUTION, x->width, {x, taps}, .state = new_state(graph, history)});
}

const Op *graph_recurrence(Graph *graph, const Op *qkv, const Op *decay, const Op *rate,
                           RecurrenceShape shape) {
  uint32_t width = shape.value_heads * shape.value_size;
  assert(qkv->width == 2 * shape.key_heads * shape.key_size + width && shape.key_size % 4 == 0);
  State cell = {STATE_CELL, .heads = shape.value_heads, .head_size = shape.key_size, .reach = REACH_ALL,
                .columns = shape.value_size};
  return graph_op(
      graph,
      (Op){OP_RECURRENCE, width, {qkv, decay, rate}, .state = new_state(graph, cell), .recurrence = shape});
}

const Op *graph_route(Graph *graph, const Op *scores, const Op *keys, Routing routing) {
  assert(scores->width == routing.experts && keys->width == routing.experts &&
         routing.chosen <= routing.experts);
  return graph_op(graph, (Op){OP_ROUTE, 2 * routing.chosen, {scores, keys}, .routing = routing});
}

const Op *graph_expert_linear(Graph *graph, const Op *x, const Op *route, const Weight *stacked) {
  uint32_t chosen = route->routing.chosen, rows = stacked->rows / stacked->experts;
  assert(stacked->experts == route->routing.experts &&
         (x->width == stacked->columns || x->width == chosen * stacked->columns));
  return graph_op(graph, (Op){OP_LINEAR, chosen * rows, {x, route}, stacked, .view = view_from(0, rows)});
}

const Op *graph_chosen(Graph *graph, const Op *route, const Op *table, uint32_t size) {
  uint32_t experts = route->routing.experts;
  assert(table->is_constant && (table->width == experts || table->width == experts * size));
  return graph_op(graph, (Op){OP_CHOSEN, route->routing.chosen * size, {route, table}});
}

const Op *graph_mix(Graph *graph, const Op *parts, const Op *route) {
  assert(parts->width % route->routing.chosen == 0);
  return graph_op(graph, (Op){OP_MIX, parts->width / route->routing.chosen, {parts, route}});
}

const Op *graph_pointwise(Graph *graph, OpKind kind, const Op *a, const Op *b) {
  uint32_t width = b ? larger(a->width, b->width) : a->width;
  assert(width % a->width == 0 && (!b || width % b->width == 0));
  return graph_op(graph, (Op){kind, width, {a, b}});
}

const Op *graph_add(Graph *graph, const Op *a, const Op *b) { return graph_pointwise(graph, OP_ADD, a, b); }

// A constant factor joins the one before it, where it costs nothing.
const Op *graph_multiply(Graph *graph, const Op *a, const Op *b) {
  if (b->is_constant && b->width == 1 && a->kind == OP_MULTIPLY && a->inputs[1]->is_constant)
    return graph_pointwise(graph, OP_MULTIPLY, a->inputs[0], graph_multiply(graph, a->inputs[1], b));
  if (a->kind == OP_NUMBER && b->kind == OP_NUMBER) return graph_number(graph, a->number * b->number);
  return graph_pointwise(graph, OP_MULTIPLY, a, b);
}

const Op *graph_scale(Graph *graph, const Op *x, double factor) {
  return factor == 1 ? x : graph_multiply(graph, x, graph_number(graph, factor));
}

const Op *graph_rotate(Graph *graph, const Op *x, const Op *turns, uint32_t rotary) {
  assert(x->width % turns->width == 0 && rotary % 2 == 0 && rotary <= turns->width);
  return graph_op(graph, (Op){OP_ROTATE, x->width, {x, turns}, .heads = {turns->width, rotary}});
}

const Op *graph_mean(Graph *graph, const Op *x, uint32_t group, bool of_squares) {
  assert(x->width % group == 0);
  return graph_op(graph, (Op){OP_MEAN, x->width, {x}, .mean = {group, of_squares}});
}

const Op *graph_slice(Graph *graph, const Op *x, uint32_t width, View view) {
  assert(view_index(view, width - 1) < x->width);
  return graph_op(graph, (Op){OP_SLICE, width, {x}, .view = view});
}

const Op *graph_normalize(Graph *graph, const Op *x, uint32_t group, double epsilon) {
  const Op *squares = graph_add(graph, graph_mean(graph, x, group, true), graph_number(graph, epsilon));
  return graph_multiply(graph, x, graph_pointwise(graph, OP_RSQRT, squares, NULL));
}
