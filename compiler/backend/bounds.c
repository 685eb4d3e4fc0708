#include "compiler/backend/bounds.h"

#include "compiler/base/arithmetic.h"
#include "compiler/base/numbers.h"
#include "compiler/base/parallel.h"
#include "compiler/weights/constants.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum { ROWS_AT_ONCE = 16 };

static float largest_of(const float *values, size_t count) {
  float largest = 0;
  for (size_t i = 0; i < count; i++) largest = fmaxf(largest, values[i]);
  return largest;
}

static void fill(const Op *op, Bounds *bounds, float most, float usual) {
  for (size_t i = 0; i < op->width; i++) {
    bounds->most[i] = most;
    bounds->usual[i] = usual;
  }
}

typedef struct {
  const TensorSource *source;
  const Weight *weight;
  const float *scales; // for each column
  float *lengths;      // for each row
} RowLengths;

WIDEST_VECTORS static float scaled_length(float *row, const float *scales, size_t count) {
  for (size_t i = 0; scales && i < count; i++) row[i] *= scales[i];
  return sqrtf(dot(row, row, count));
}

static bool measure_rows(void *user, size_t index, float *rows, Error *error) {
  const RowLengths *task = user;
  uint32_t first = (uint32_t)index * ROWS_AT_ONCE, count = smaller(ROWS_AT_ONCE, task->weight->rows - first);
  size_t columns = task->weight->columns;
  if (!source_read(task->source, source_find(task->source, task->weight->name), first, count, rows, error))
    return false;
  for (size_t i = 0; i < count; i++)
    task->lengths[first + i] = scaled_length(rows + i * columns, task->scales, columns);
  return true;
}

static bool row_lengths(const Bounder *bounder, const Weight *weight, const float *scales, float *lengths) {
  return parallel_for(bounder->threads, divide_up(weight->rows, ROWS_AT_ONCE),
                      (size_t)ROWS_AT_ONCE * weight->columns, measure_rows,
                      &(RowLengths){bounder->source, weight, scales, lengths}, bounder->error);
}

// Each choice's part of `result` gets the largest of any expert's `values`.
static void largest_of_experts(const Op *op, Routing routing, const float *values, size_t count,
                               float *result) {
  size_t size = op->width / routing.chosen, own = count / routing.experts;
  for (size_t i = 0; i < size; i++)
    for (size_t expert = 0; expert < routing.experts; expert++)
      result[i] = fmaxf(result[i], values[expert * own + i % own]);
  for (size_t i = size; i < op->width; i++) result[i] = result[i - size];
}

// By Cauchy and Schwarz.
static bool bound_product(const Bounder *bounder, const Op *op, const Bounds *x, Bounds *bounds) {
  const Routing *routing = op_routing(op);
  float *lengths = routing ? NEW(bounder->arena, float, op->weight->rows) : bounds->usual;
  if (!row_lengths(bounder, op->weight, x->usual, lengths)) return false;
  if (routing) largest_of_experts(op, *routing, lengths, op->weight->rows, bounds->usual);
  for (size_t i = 0; i < op->width; i++)
    bounds->most[i] = bounds->usual[i] ? bounds->usual[i] * x->length : 0;
  return true;
}

static bool bound_table(const Bounder *bounder, const Op *op, Bounds *bounds) {
  float *lengths = NEW(bounder->arena, float, op->weight->rows);
  if (!row_lengths(bounder, op->weight, NULL, lengths)) return false;
  float longest = largest_of(lengths, op->weight->rows);
  bounds->length = sqrtf((float)op->width);
  fill(op, bounds, longest, longest / bounds->length);
  return true;
}

static float times(float a, float b) { return a && b ? a * b : 0; }

static void bound_pointwise(const Op *op, const Bounds *a, const Bounds *b, Bounds *bounds) {
  for (size_t i = 0; i < op->width; i++) {
    size_t j = i % op->inputs[0]->width, k = i % op->inputs[1]->width;
    bool multiplies = op->kind == OP_MULTIPLY;
    bounds->most[i] = multiplies ? times(a->most[j], b->most[k]) : a->most[j] + b->most[k];
    bounds->usual[i] =
        multiplies ? a->usual[j] * b->usual[k] : sqrtf(a->usual[j] * a->usual[j] + b->usual[k] * b->usual[k]);
  }
  if (op->inputs[0]->width != op->width) return;
  if (op->kind == OP_MULTIPLY && op->inputs[1]->is_constant) bounds->length = a->length;
  if (op->kind == OP_ADD && op->inputs[1]->width == op->width) bounds->length = a->length + b->length;
}

static void bound_convolution(const Op *op, const Bounds *x, const Bounds *taps, Bounds *bounds) {
  uint32_t count = op->state->reach + 1;
  for (size_t i = 0; i < op->width; i++) {
    float gain = 0;
    for (size_t tap = 0; tap < count; tap++) gain += taps->most[i * count + tap];
    bounds->most[i] = times(x->most[i], gain);
    bounds->usual[i] = x->usual[i] * gain / sqrtf((float)count);
  }
}

// All parts have the same bounds. Only sigmoids that are left as they are add up to more than 1.
static void bound_mix(const Op *op, const Bounds *parts, Bounds *bounds) {
  Routing routing = op->inputs[1]->routing;
  for (size_t i = 0; i < op->width; i++) {
    bounds->most[i] =
        parts->most[i] * (float)(routing.is_sigmoid && !routing.normalizes ? routing.chosen : 1);
    bounds->usual[i] = parts->usual[i];
  }
}

static void bound_chosen(const Op *op, const Bounds *table, Bounds *bounds) {
  largest_of_experts(op, op->inputs[0]->routing, table->most, op->inputs[1]->width, bounds->most);
  memcpy(bounds->usual, bounds->most, op->width * sizeof(float));
}

// Element i has the bounds of element `source(i)` of its input.
static void bound_copies(const Op *op, const Bounds *x, Bounds *bounds) {
  for (uint32_t i = 0; i < op->width; i++) {
    uint32_t source = i;
    if (op->kind == OP_SLICE) source = view_index(op->view, i);
    if (op->kind == OP_ATTENTION) {
      uint32_t size = op->state->head_size, group = op->width / size / op->state->heads;
      source = i / size / group * size + i % size;
    }
    bounds->most[i] = x->most[source];
    bounds->usual[i] = x->usual[source];
  }
}

static bool bound_from_inputs(const Bounder *bounder, const Op *op, Bounds *bounds) {
  const Op *first = op->kind == OP_ATTENTION ? op->inputs[1]->inputs[1] : op->inputs[0];
  const Bounds *a = bounds_of(bounder, first), *b = a;
  if (a && op->inputs[1] && op->kind != OP_ATTENTION) b = bounds_of(bounder, op->inputs[1]);
  if (!b) return false;
  if (op->kind == OP_LINEAR) return bound_product(bounder, op, a, bounds);
  assert(op->inputs[1] || (op->kind != OP_MIX && op->kind != OP_CHOSEN && op->kind != OP_ROTATE));
  float most = largest_of(a->most, first->width), usual = largest_of(a->usual, first->width);
  if (op->kind == OP_CONVOLUTION)
    bound_convolution(op, a, b, bounds);
  else if (op->kind == OP_MIX)
    bound_mix(op, a, bounds);
  else if (op->kind == OP_CHOSEN)
    bound_chosen(op, b, bounds);
  else if (op->kind == OP_ROTATE)
    fill(op, bounds, 2 * most * largest_of(b->most, op->inputs[1]->width), usual);
  else if (op->kind == OP_MEAN)
    fill(op, bounds, op->mean.of_squares ? most * most : most, op->mean.of_squares ? usual * usual : usual);
  else if (op_is_pointwise(op))
    bound_pointwise(op, a, b, bounds);
  else
    bound_copies(op, a, bounds);
  return true;
}

static bool bound(const Bounder *bounder, const Op *op, Bounds *bounds) {
  double epsilon;
  const Op *mean = op_rms_mean(op, &epsilon);
  if (op->is_constant) {
    const float *values = constant_values(bounder->arena, bounder->source, op, bounder->error);
    for (size_t i = 0; values && i < op->width; i++) bounds->most[i] = bounds->usual[i] = fabsf(values[i]);
    return values != NULL;
  }
  if (mean) {
    bounds->length = sqrtf((float)op->width);
    fill(op, bounds, sqrtf((float)mean->mean.group), 1);
  } else if (op->kind == OP_SIGMOID || op->kind == OP_NORMAL_CDF || op->kind == OP_TURNS) {
    fill(op, bounds, 1, 0.5F);
  } else if (op->kind == OP_ROUTE) {
    fill(op, bounds, (float)op->routing.experts, 1);
  } else if (op->kind == OP_RSQRT || op->kind == OP_EXP || op->kind == OP_SOFTPLUS ||
             op->kind == OP_RECURRENCE || op->kind == OP_INPUT || op->kind == OP_POSITION) {
    fill(op, bounds, INFINITY, 1);
  } else {
    return op->kind == OP_GATHER ? bound_table(bounder, op, bounds) : bound_from_inputs(bounder, op, bounds);
  }
  return true;
}

const Bounds *bounds_of(const Bounder *bounder, const Op *op) {
  Bounds *bounds = &bounder->known[op->index];
  if (bounds->most) return bounds;
  *bounds = (Bounds){NEW(bounder->arena, float, op->width), NEW(bounder->arena, float, op->width), INFINITY};
  if (!bound(bounder, op, bounds)) return NULL;
  double squares = 0;
  for (size_t i = 0; i < op->width; i++) {
    double ratio = bounds->most[i] ? (double)bounds->most[i] / bounds->usual[i] : 0;
    squares += ratio * ratio;
  }
  bounds->length = fminf(bounds->length, (float)sqrt(squares));
  return bounds;
}
