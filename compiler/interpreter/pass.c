#include "compiler/interpreter/pass.h"

#include "compiler/base/parallel.h"
#include "compiler/graph/stages.h"
#include "compiler/interpreter/arithmetic.h"

#include <math.h>

Pass pass_start(const Interpreter *interpreter, const Span *spans, size_t count) {
  Pass pass = {interpreter};
  LIST(Place) places = {0};
  for (const Span *span = spans; span < spans + count; span++)
    for (uint32_t i = 0; i < span->count; i++)
      PUSH(&pass.arena, places, (Place){span, i, (span->cache ? span->cache->count : 0) + i});
  pass.places = places.items;
  pass.tokens = places.count;
  pass.results = NEW(&pass.arena, Slot, interpreter->graph.ops.count);
  return pass;
}

void pass_finish(Pass *pass) {
  for (size_t i = 0; i < pass->interpreter->graph.ops.count; i++) slot_free(&pass->results[i]);
  arena_free(&pass->arena);
}

float *pass_slot(const Pass *pass, Slot *slots, const Op *op) {
  Slot *slot = &slots[op->index];
  if (!slot->values) slot->values = NEW(&slot->arena, float, pass->tokens * op->width);
  return slot->values;
}

void slot_free(Slot *slot) {
  arena_free(&slot->arena);
  slot->values = NULL;
}

StreamedMatrix pass_matrix(const Pass *pass, const Op *op) {
  const TensorSource *source = pass->interpreter->source;
  return (StreamedMatrix){source, source_find(source, op->weight->name), pass->interpreter->threads};
}

const float *pass_vector(Pass *pass, const Op *op, Error *error) {
  StreamedMatrix vector = pass_matrix(pass, op);
  float *values = NEW(&pass->arena, float, op->weight->columns);
  return source_read(vector.source, vector.tensor, 0, 1, values, error) ? values : NULL;
}

static bool embed(const Pass *pass, const Op *op, float *y, Error *error) {
  StreamedMatrix table = pass_matrix(pass, op);
  for (const Place *place = pass->places; place < pass->places + pass->tokens; place++, y += op->width)
    if (!source_read(table.source, table.tensor, place->span->tokens[place->offset], 1, y, error))
      return false;
  return true;
}

float norm_scale(const Pass *pass, const float *x, uint32_t count) {
  return 1 / sqrtf(dot(x, x, count) / (float)count + (float)pass->interpreter->graph.config->norm_epsilon);
}

// A norm covers as many values as it has gains: a whole row, or a head.
static bool normalize(Pass *pass, const Op *op, float *y, Error *error) {
  const float *x = pass_input(pass, op, 0), *gains = pass_vector(pass, op, error);
  uint32_t group = op->weight->columns;
  for (size_t start = 0; gains && start < pass->tokens * op->width; start += group) {
    float scale = norm_scale(pass, x + start, group);
    for (size_t i = 0; i < group; i++) y[start + i] = x[start + i] * scale * gains[i];
  }
  return gains;
}

static bool add_bias(Pass *pass, const Op *op, float *y, Error *error) {
  const float *x = pass_input(pass, op, 0), *bias = pass_vector(pass, op, error);
  for (size_t start = 0; bias && start < pass->tokens * op->width; start += op->width)
    for (size_t i = 0; i < op->width; i++) y[start + i] = x[start + i] + bias[i];
  return bias;
}

void add_rotated(const Pass *pass, const float *x, uint32_t width, float direction, float *y) {
  const ModelConfig *config = pass->interpreter->graph.config;
  size_t half = config->head_dim / 2;
  for (size_t start = 0; start < pass->tokens * width; start += config->head_dim) {
    size_t position = pass->places[start / width].position;
    const float *angle = pass->interpreter->rope + position * head_stride(config);
    for (size_t i = start; i < start + half; i++, angle += 2) {
      float cosine = angle[0], sine = angle[1] * direction;
      y[i] += x[i] * cosine - x[i + half] * sine;
      y[i + half] += x[i + half] * cosine + x[i] * sine;
    }
  }
}

INLINED void weigh_keys(const float *query, const float *keys, size_t stride, uint32_t count,
                        uint32_t head_dim, float *weights) {
  float scale = 1 / sqrtf((float)head_dim);
  for (size_t i = 0; i < count; i++) weights[i] = dot(query, keys + i * stride, head_dim) * scale;
  softmax(weights, count);
}

void attention_weights(const float *query, const float *keys, size_t stride, uint32_t count,
                       uint32_t head_dim, float *weights) {
  weigh_keys(query, keys, stride, count, head_dim, weights);
}

// The rows of k or v for a token's text, from position 0.
static const float *history_of(const Pass *pass, const Op *op, size_t token) {
  const Place *place = &pass->places[token];
  if (place->span->cache) return place->span->cache->history[op->index];
  return pass->results[op->index].values + (token - place->offset) * op->width;
}

static void remember(const Pass *pass, const Op *op) {
  for (size_t token = 0; token < pass->tokens; token++) {
    const Place *place = &pass->places[token];
    if (place->span->cache)
      memcpy(place->span->cache->history[op->index] + (size_t)place->position * op->width,
             pass->results[op->index].values + token * op->width, op->width * sizeof(float));
  }
}

typedef struct {
  const Pass *pass;
  const Op *op;
  float *y;
} OpTask;

WIDEST_VECTORS static void attend_token(const OpTask *task, size_t token, float *weights) {
  const Pass *pass = task->pass;
  const Op *op = task->op;
  const ModelConfig *config = pass->interpreter->graph.config;
  const float *keys = history_of(pass, op->inputs[1], token),
              *values = history_of(pass, op->inputs[2], token);
  uint32_t count = pass->places[token].position + 1, size = config->head_dim;
  size_t stride = op->inputs[1]->width;
  for (size_t head = 0; head < config->heads; head++) {
    size_t own = token * op->width + head * size, shared = head / (config->heads / config->kv_heads) * size;
    weigh_keys(pass_input(pass, op, 0) + own, keys + shared, stride, count, size, weights);
    for (size_t i = 0; i < count; i++)
      add_scaled(task->y + own, values + i * stride + shared, weights[i], size);
  }
}

static bool attend_share(void *user, size_t token, float *weights, Error *error) {
  (void)error;
  attend_token(user, token, weights);
  return true;
}

static bool attend(const Pass *pass, const Op *op, float *y, Error *error) {
  remember(pass, op->inputs[1]);
  remember(pass, op->inputs[2]);
  return parallel_for(pass->interpreter->threads, pass->tokens, pass->interpreter->context, attend_share,
                      &(OpTask){pass, op, y}, error);
}

WIDEST_VECTORS static void swiglu(const float *gate, const float *up, size_t count, float *y) {
  for (size_t i = 0; i < count; i++) y[i] = gate[i] * sigmoid(gate[i]) * up[i];
}

static void add_values(const float *a, const float *b, size_t count, float *y) {
  for (size_t i = 0; i < count; i++) y[i] = a[i] + b[i];
}

static bool compute(Pass *pass, const Op *op, float *y, Error *error) {
  size_t count = pass->tokens * op->width;
  switch (op->kind) {
  case OP_EMBED: return embed(pass, op, y, error);
  case OP_RMS_NORM:
  case OP_HEAD_NORM: return normalize(pass, op, y, error);
  case OP_LINEAR: return product(pass_matrix(pass, op), pass_input(pass, op, 0), pass->tokens, y, error);
  case OP_BIAS: return add_bias(pass, op, y, error);
  case OP_ATTENTION: return attend(pass, op, y, error);
  case OP_ROPE: add_rotated(pass, pass_input(pass, op, 0), op->width, 1, y); break;
  case OP_SWIGLU: swiglu(pass_input(pass, op, 0), pass_input(pass, op, 1), count, y); break;
  case OP_ADD: add_values(pass_input(pass, op, 0), pass_input(pass, op, 1), count, y); break;
  }
  return true;
}

bool pass_evaluate(Pass *pass, const Op *op, Error *error) {
  if (pass->results[op->index].values) return true;
  for (size_t i = 0; i < op_input_count(op); i++)
    if (!pass_evaluate(pass, op->inputs[i], error)) return false;
  return compute(pass, op, pass_slot(pass, pass->results, op), error);
}

static void show_input(const Pass *pass, const Op *op, Observer observer) {
  if (op->kind != OP_LINEAR || !observer.linear_input) return;
  for (size_t token = 0; token < pass->tokens; token += pass->places[token].span->count)
    observer.linear_input(observer.user, op, pass_input(pass, op, 0) + token * op->weight->columns,
                          pass->places[token].span->count);
}

static uint32_t *count_uses(Arena *arena, const Graph *graph) {
  uint32_t *uses = NEW(arena, uint32_t, graph->ops.count);
  for (size_t i = 0; i < graph->ops.count; i++) {
    const Op *op = graph->ops.items[i];
    for (size_t j = 0; j < op_input_count(op); j++) uses[op->inputs[j]->index]++;
  }
  return uses;
}

bool pass_forward(Pass *pass, Observer observer, bool keep_residuals, Error *error) {
  const Graph *graph = &pass->interpreter->graph;
  uint32_t *uses = count_uses(&pass->arena, graph);
  for (size_t i = 0; i + 1 < graph->ops.count; i++) {
    const Op *op = graph->ops.items[i];
    show_input(pass, op, observer);
    if (!pass_evaluate(pass, op, error)) return false;
    for (size_t j = 0; j < op_input_count(op); j++) {
      const Op *input = op->inputs[j];
      if (!--uses[input->index] && !(keep_residuals && input->kind == OP_ADD))
        slot_free(&pass->results[input->index]);
    }
  }
  show_input(pass, pass_head(pass), observer);
  return true;
}
