#include "compiler/backend/ranges.h"

#include "compiler/backend/bounds.h"
#include "compiler/graph/rewrite.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Half of f16's range, which leaves room for the rounding of the weights.
#define LIMIT 32768.0
// A usual value is not scaled under this, so that a driver which flushes subnormal numbers loses nothing of
// note.
#define LEAST_USUAL 0x1p-9

// By the op that is narrowed. Layers keep sharing kernels, since if one needs a scale, all have it as a
// constant.
typedef struct {
  float scale; // 0 for none
  bool is_per_token;
  const Op *narrowed, *inverse; // in the new graph
} Narrowing;

typedef struct {
  Bounder bounder;
  Narrowing *by_op;
  LIST(const char *) scaled_names;
} Ranges;

static float scale_for(const Bounds *bounds, uint32_t width, double factor) {
  double most = 0;
  for (size_t i = 0; i < width; i++) most = fmax(most, bounds->most[i] * factor);
  float scale = 1;
  while (most * scale > LIMIT && scale > 0x1p-60F) scale /= 2;
  return isfinite(most) ? scale : 0;
}

static bool crushes(const Bounds *bounds, uint32_t width, float scale) {
  size_t crushed = 0;
  for (size_t i = 0; i < width; i++) crushed += bounds->usual[i] * scale < LEAST_USUAL;
  return scale < 1 && crushed > width / 2;
}

static bool is_scaled_somewhere(const Ranges *ranges, const char *name) {
  for (size_t i = 0; i < ranges->scaled_names.count; i++)
    if (!strcmp(ranges->scaled_names.items[i], name)) return true;
  return false;
}

// `x` is what `user` takes as f16.
static bool measure(Ranges *ranges, const Op *user, const Op *x, double factor) {
  const Bounds *bounds = bounds_of(&ranges->bounder, x);
  if (!bounds) return false;
  Narrowing *narrowing = &ranges->by_op[x->index];
  narrowing->scale = scale_for(bounds, x->width, factor);
  narrowing->is_per_token =
      user->kind == OP_LINEAR && (!narrowing->scale || crushes(bounds, x->width, narrowing->scale));
  if (narrowing->is_per_token || !narrowing->scale) narrowing->scale = 1;
  if (narrowing->scale < 1 && !is_scaled_somewhere(ranges, user->name))
    PUSH(ranges->bounder.arena, ranges->scaled_names, user->name);
  return true;
}

static bool measure_inputs(Ranges *ranges, const Op *op) {
  const Op *x = op->inputs[0];
  if (op->kind == OP_CACHE) return measure(ranges, op, x, 1) && measure(ranges, op, op->inputs[1], 1);
  if (op->kind == OP_ATTENTION) return measure(ranges, op, x, 2 * op->scoring.scale);
  return op->kind != OP_LINEAR || x->kind == OP_ATTENTION || measure(ranges, op, x, 1);
}

static const Op *constant(Graph *graph, float number) {
  float *value = NEW(graph->arena, float, 1);
  *value = number;
  return graph_table(graph, 1, value);
}

static Narrowing *narrow(Rewrite *rewrite, const Ranges *ranges, const Op *user, const Op *x) {
  Graph *graph = &rewrite->graph;
  Narrowing *narrowing = &ranges->by_op[x->index];
  if (narrowing->narrowed) return narrowing;
  const Op *value = narrowing->narrowed = rewrite->mapped[x->index];
  if (narrowing->is_per_token) {
    const Op *squares =
        graph_add(graph, graph_mean(graph, value, x->width, true), graph_number(graph, 1e-30));
    const Op *factor = graph_pointwise(graph, OP_RSQRT, squares, NULL);
    narrowing->narrowed = graph_multiply(graph, value, factor);
    narrowing->inverse = graph_slice(graph, graph_multiply(graph, squares, factor), 1, view_from(0, 1));
    graph_commit(graph, narrowing->inverse);
  } else if (is_scaled_somewhere(ranges, user->name)) {
    narrowing->narrowed = graph_multiply(graph, value, constant(graph, narrowing->scale));
    narrowing->inverse = constant(graph, 1 / narrowing->scale);
  }
  return narrowing;
}

static const Op *undone(Graph *graph, const Op *x, const Op *inverse) {
  return inverse ? graph_pointwise(graph, OP_MULTIPLY, x, inverse) : x;
}

// Attention's result is an average of values, so it keeps their scale.
static const Op *rewrite_attention(Rewrite *rewrite, const Ranges *ranges, const Op *op, Op copy) {
  const Op *keys = op->inputs[1]->inputs[0], *values = op->inputs[1]->inputs[1];
  float query_scale = ranges->by_op[op->inputs[0]->index].scale,
        both = query_scale * ranges->by_op[keys->index].scale;
  copy.scoring.scale *= query_scale;
  if (both < 1) copy.scoring.late_scale = 1 / (double)both;
  Narrowing *result = &ranges->by_op[op->index];
  *result = (Narrowing){.narrowed = graph_op(&rewrite->graph, copy),
                        .inverse = ranges->by_op[values->index].inverse};
  return undone(&rewrite->graph, result->narrowed, result->inverse);
}

static const Op *rewrite_op(Rewrite *rewrite, const Op *op, Op copy, void *user) {
  const Ranges *ranges = user;
  Graph *graph = &rewrite->graph;
  if (op->kind == OP_ATTENTION) return rewrite_attention(rewrite, ranges, op, copy);
  if (op->kind == OP_CACHE) {
    copy.inputs[0] = graph_scale(graph, copy.inputs[0], ranges->by_op[op->inputs[0]->index].scale);
    copy.inputs[1] = narrow(rewrite, ranges, op, op->inputs[1])->narrowed;
  }
  if (op->kind != OP_LINEAR) return graph_op(graph, copy);
  const Narrowing *narrowing = narrow(rewrite, ranges, op, op->inputs[0]);
  copy.inputs[0] = narrowing->narrowed;
  return undone(graph, graph_op(graph, copy), narrowing->inverse);
}

bool keep_within_f16(Graph *graph, const TensorSource *source, unsigned threads, Error *error) {
  Arena arena = {0};
  Ranges ranges = {{&arena, source, threads, NEW(&arena, Bounds, graph->ops.count), error},
                   NEW(&arena, Narrowing, graph->ops.count)};
  bool measured = true;
  for (size_t i = 0; measured && i < graph->ops.count; i++)
    measured = measure_inputs(&ranges, graph->ops.items[i]);
  if (measured) *graph = graph_rewrite(graph, rewrite_op, &ranges);
  arena_free(&arena);
  return measured;
}
