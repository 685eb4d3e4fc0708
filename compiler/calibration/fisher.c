#include "compiler/calibration/fisher.h"

#include "compiler/base/arithmetic.h"
#include "compiler/interpreter/backward.h"

#include <math.h>

static float random_sign(uint64_t *state) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return *state >> 63 ? 1 : -1;
}

// Turns logits into a random gradient whose covariance is the Hessian of the KL divergence, diag(p) - p p^T.
// The gradient of a sampled token's loss has the same covariance, but is far noisier.
static void draw_gradient(float *row, size_t count, uint64_t *state) {
  softmax(row, count);
  double mean = 0;
  for (size_t i = 0; i < count; i++) {
    row[i] = sqrtf(row[i]) * random_sign(state);
    mean += row[i];
  }
  for (size_t i = 0; i < count; i++) row[i] -= row[i] * row[i] * (float)mean;
}

static void add_squares(double *sums, const float *values, size_t count, double weight) {
  for (size_t i = 0; i < count; i++) sums[i] += weight * values[i] * values[i];
}

// A weight's gradient at one token is dy[row] * x[column]. Pairing the two token by token matters, since the
// huge activations of a window's first token come with tiny gradients.
static void add_marginals(const Pass *pass, const Op *op, const float *dy, Curvature *curvature) {
  size_t columns = op->weight->columns;
  for (size_t token = 0; token < pass->tokens; token++, dy += op->width) {
    float slope = dot(dy, dy, op->width);
    if (op->kind == OP_GATHER) {
      curvature->rows[gathered_row(op, &pass->places[token])] += slope;
      add_squares(curvature->columns, dy, columns, 1);
    } else {
      const float *x = pass_input(pass, op, 0) + token * columns;
      add_squares(curvature->rows, dy, op->width, dot(x, x, columns));
      add_squares(curvature->columns, x, columns, slope);
    }
  }
}

static bool backpropagate(Pass *pass, Slot *gradients, uint64_t *state, Curvature *curvatures, Error *error) {
  const Op *head = pass_logits(pass);
  if (!pass_evaluate(pass, head, error)) return false;
  gradients[head->index] = pass->results[head->index];
  pass->results[head->index] = (Slot){0};
  float *logits = gradients[head->index].values;
  for (size_t token = 0; token < pass->tokens; token++)
    draw_gradient(logits + token * head->width, head->width, state);
  for (size_t i = head->index + 1; i--;) {
    const Op *op = pass->interpreter->graph.ops.items[i];
    if (!pass_backward(pass, op, gradients, error)) return false;
    if (curvatures[i].rows) add_marginals(pass, op, gradients[i].values, &curvatures[i]);
    slot_free(&gradients[i]);
    slot_free(&pass->results[i]);
  }
  return true;
}

static bool measure_window(const Interpreter *interpreter, const Span *span, uint64_t *state,
                           Curvature *curvatures, Error *error) {
  Pass pass = pass_start(interpreter, span, 1);
  Slot *gradients = NEW(&pass.arena, Slot, interpreter->graph.ops.count);
  bool measured = pass_forward(&pass, (Observer){0}, true, error) &&
                  backpropagate(&pass, gradients, state, curvatures, error);
  for (size_t i = 0; i < interpreter->graph.ops.count; i++) slot_free(&gradients[i]);
  pass_finish(&pass);
  return measured;
}

// Both marginals add up to the whole, so their product must be divided by it.
static void normalize(const Weight *weight, uint64_t tokens, Curvature *curvature) {
  double whole = 0;
  for (size_t i = 0; i < weight->columns; i++) whole += curvature->columns[i];
  for (size_t i = 0; whole > 0 && i < weight->columns; i++) curvature->columns[i] /= whole;
  for (size_t i = 0; i < weight->rows; i++) curvature->rows[i] /= 2 * (double)tokens;
}

const Curvature *fisher_measure(Job *job, const Interpreter *interpreter, const Span *spans, size_t count,
                                Error *error) {
  const Graph *graph = &interpreter->graph;
  Curvature *curvatures = NEW(&job->arena, Curvature, graph->ops.count);
  for (size_t i = 0; i < graph->ops.count; i++) {
    const Op *op = graph->ops.items[i];
    if (op->kind != OP_LINEAR && op->kind != OP_GATHER) continue;
    curvatures[i].rows = NEW(&job->arena, double, op->weight->rows);
    curvatures[i].columns = NEW(&job->arena, double, op->weight->columns);
  }
  uint64_t state = 1, tokens = 0;
  for (size_t i = 0; i < count; i++) {
    if (!measure_window(interpreter, &spans[i], &state, curvatures, error)) return NULL;
    tokens += spans[i].count;
    job_count(job, "measuring gradients", i + 1, count, "windows");
  }
  for (size_t i = 0; i < graph->ops.count; i++)
    if (curvatures[i].rows) normalize(graph->ops.items[i]->weight, tokens, &curvatures[i]);
  return curvatures;
}
