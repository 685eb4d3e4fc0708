#include "compiler/interpreter/backward.h"

#include "compiler/base/parallel.h"
#include "compiler/interpreter/arithmetic.h"

#include <math.h>

typedef struct {
  Pass *pass;
  const Op *op;
  Slot *gradients;
  const float *dy; // the gradient of the op's result
} Step;

// An input of the op, and its gradient.
static const float *x_of(const Step *step, size_t which) { return pass_input(step->pass, step->op, which); }

static float *dx_of(const Step *step, size_t which) {
  return step->gradients[step->op->inputs[which]->index].values;
}

static bool through_norm(const Step *step, Error *error) {
  const float *gains = pass_vector(step->pass, step->op, error);
  uint32_t group = step->op->weight->columns;
  for (size_t start = 0; gains && start < step->pass->tokens * step->op->width; start += group) {
    const float *x = x_of(step, 0) + start, *dy = step->dy + start;
    float scale = norm_scale(step->pass, x, group), along = 0;
    for (size_t i = 0; i < group; i++) along += dy[i] * gains[i] * x[i];
    along *= scale * scale / (float)group;
    for (size_t i = 0; i < group; i++) dx_of(step, 0)[start + i] += scale * (dy[i] * gains[i] - along * x[i]);
  }
  return gains;
}

static void through_swiglu(const Step *step, size_t count) {
  for (size_t i = 0; i < count; i++) {
    float gate = x_of(step, 0)[i], open = sigmoid(gate);
    dx_of(step, 0)[i] += step->dy[i] * x_of(step, 1)[i] * open * (1 + gate * (1 - open));
    dx_of(step, 1)[i] += step->dy[i] * gate * open;
  }
}

// `query` and `keys` are offsets: of one head of one token, and of its KV head at position 0.
WIDEST_VECTORS static void through_head(const Step *step, size_t query, size_t keys, uint32_t count,
                                        float *scratch) {
  uint32_t size = step->pass->interpreter->graph.config->head_dim;
  size_t stride = step->op->inputs[1]->width;
  float *weights = scratch, *slopes = scratch + count;
  attention_weights(x_of(step, 0) + query, x_of(step, 1) + keys, stride, count, size, weights);
  for (size_t i = 0; i < count; i++)
    slopes[i] = dot(step->dy + query, x_of(step, 2) + keys + i * stride, size);
  float mean = dot(weights, slopes, count), scale = 1 / sqrtf((float)size);
  for (size_t i = 0, key = keys; i < count; i++, key += stride) {
    if (weights[i] < 1e-12F) continue; // it would add nothing but subnormal numbers
    float slope = weights[i] * (slopes[i] - mean) * scale;
    add_scaled(dx_of(step, 0) + query, x_of(step, 1) + key, slope, size);
    add_scaled(dx_of(step, 1) + key, x_of(step, 0) + query, slope, size);
    add_scaled(dx_of(step, 2) + key, step->dy + query, weights[i], size);
  }
}

// No two KV heads share a gradient.
static bool through_kv_head(void *user, size_t kv_head, float *scratch, Error *error) {
  (void)error;
  const Step *step = user;
  const ModelConfig *config = step->pass->interpreter->graph.config;
  size_t group = config->heads / config->kv_heads, size = config->head_dim;
  for (size_t token = 0; token < step->pass->tokens; token++) {
    uint32_t position = step->pass->places[token].position;
    size_t keys = (token - position) * step->op->inputs[1]->width + kv_head * size;
    for (size_t head = kv_head * group; head < (kv_head + 1) * group; head++)
      through_head(step, token * step->op->width + head * size, keys, position + 1, scratch);
  }
  return true;
}

bool pass_backward(Pass *pass, const Op *op, Slot *gradients, Error *error) {
  const Interpreter *interpreter = pass->interpreter;
  Step step = {pass, op, gradients, pass_slot(pass, gradients, op)};
  for (size_t i = 0; i < op_input_count(op); i++) {
    if (op->kind != OP_ADD && !pass_evaluate(pass, op->inputs[i], error)) return false;
    pass_slot(pass, gradients, op->inputs[i]);
  }
  size_t count = pass->tokens * op->width;
  switch (op->kind) {
  case OP_RMS_NORM:
  case OP_HEAD_NORM: return through_norm(&step, error);
  case OP_LINEAR:
    return product_transposed(pass_matrix(pass, op), step.dy, pass->tokens, dx_of(&step, 0), error);
  case OP_ATTENTION:
    return parallel_for(interpreter->threads, interpreter->graph.config->kv_heads,
                        2 * (size_t)interpreter->context, through_kv_head, &step, error);
  case OP_ROPE: add_rotated(pass, step.dy, op->width, -1, dx_of(&step, 0)); break;
  case OP_SWIGLU: through_swiglu(&step, count); break;
  case OP_BIAS:
  case OP_ADD:
    for (size_t i = 0; i < op_input_count(op); i++) add_scaled(dx_of(&step, i), step.dy, 1, count);
    break;
  case OP_EMBED: break;
  }
  return true;
}
