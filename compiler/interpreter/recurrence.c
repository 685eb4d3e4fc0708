// Each column of a cell evolves alone, so both directions take one at a time.
#include "compiler/interpreter/recurrence.h"

#include "compiler/base/arithmetic.h"
#include "compiler/base/parallel.h"

#include <math.h>
#include <string.h>

typedef struct {
  const Pass *pass;
  const Op *op;
  float *y;        // going forward
  Slot *gradients; // going back
} Task;

// Where one token's numbers for one column lie in the matrices of the op's inputs and result.
typedef struct {
  size_t query, key, value, gate, result;
} Offsets;

static size_t key_head_of(RecurrenceShape shape, size_t column) {
  size_t head = column / shape.value_size;
  return shape.is_tiled ? head % shape.key_heads : head / (shape.value_heads / shape.key_heads);
}

static Offsets offsets_of(const Op *op, size_t token, size_t column) {
  RecurrenceShape shape = op->recurrence;
  size_t row = token * op->inputs[0]->width, keys = (size_t)shape.key_heads * shape.key_size,
         query = row + key_head_of(shape, column) * shape.key_size;
  return (Offsets){query, query + keys, row + 2 * keys + column,
                   token * shape.value_heads + column / shape.value_size, token * op->width + column};
}

INLINED float inverse_length(const float *x, size_t size) {
  return 1 / sqrtf(dot(x, x, size) + RECURRENCE_EPSILON);
}

// Returns how far the value was from what the decayed cell recalled.
INLINED float advance_cell(const Task *task, Offsets at, float *cell) {
  size_t size = task->op->recurrence.key_size;
  const float *qkv = pass_input(task->pass, task->op, 0), *key = qkv + at.key;
  float decay = pass_input(task->pass, task->op, 1)[at.gate], inverse = inverse_length(key, size);
  for (size_t i = 0; i < size; i++) cell[i] *= decay;
  float miss = qkv[at.value] - dot(cell, key, size) * inverse;
  add_scaled(cell, key, pass_input(task->pass, task->op, 2)[at.gate] * miss * inverse, size);
  return miss;
}

WIDEST_VECTORS static bool run_column(void *user, size_t column, float *scratch, Error *error) {
  (void)error;
  const Task *task = user;
  size_t size = task->op->recurrence.key_size;
  for (size_t token = 0; token < task->pass->tokens; token++) {
    const Place *place = &task->pass->places[token];
    float *cell = place->span->cache ? place->span->cache->cells[task->op->index] + column * size : scratch;
    if (!place->position) memset(cell, 0, size * sizeof *cell);
    Offsets at = offsets_of(task->op, token, column);
    const float *query = pass_input(task->pass, task->op, 0) + at.query;
    advance_cell(task, at, cell);
    task->y[at.result] = dot(cell, query, size) * inverse_length(query, size);
  }
  return true;
}

bool recurrence_forward(const Pass *pass, const Op *op, float *y, Error *error) {
  return parallel_for(pass->interpreter->threads, op->width, op->recurrence.key_size, run_column,
                      &(Task){pass, op, y}, error);
}

// Adds to `dx` what follows from a gradient of `factor` * `direction` for x at unit length.
INLINED void through_length(const float *x, const float *direction, float factor, size_t size, float *dx) {
  float inverse = inverse_length(x, size);
  add_scaled(dx, direction, factor * inverse, size);
  add_scaled(dx, x, -factor * inverse * inverse * inverse * dot(x, direction, size), size);
}

static float *gradient_of(const Task *task, const Op *op) { return task->gradients[op->index].values; }

// `d_cell` comes as the gradient of the cell `after` the token, and leaves as that of the one `before`.
INLINED void through_token(const Task *task, Offsets at, const float *before, const float *after, float miss,
                           float *d_cell) {
  const Op *op = task->op;
  size_t size = op->recurrence.key_size;
  const float *query = pass_input(task->pass, op, 0) + at.query,
              *key = pass_input(task->pass, op, 0) + at.key;
  float decay = pass_input(task->pass, op, 1)[at.gate], rate = pass_input(task->pass, op, 2)[at.gate];
  float *d_qkv = gradient_of(task, op->inputs[0]), dy = gradient_of(task, op)[at.result];
  through_length(query, after, dy, size, d_qkv + at.query);
  add_scaled(d_cell, query, dy * inverse_length(query, size), size);

  float inverse = inverse_length(key, size), d_change = dot(d_cell, key, size) * inverse,
        d_miss = d_change * rate;
  gradient_of(task, op->inputs[2])[at.gate] += d_change * miss;
  d_qkv[at.value] += d_miss;
  through_length(key, d_cell, rate * miss, size, d_qkv + at.key);
  through_length(key, before, -d_miss * decay, size, d_qkv + at.key);
  add_scaled(d_cell, key, -d_miss * inverse, size);
  gradient_of(task, op->inputs[1])[at.gate] += dot(d_cell, before, size);
  for (size_t i = 0; i < size; i++) d_cell[i] *= decay;
}

// The scratch has a gradient, then a cell of zeros and the cell after each token, and then each token's miss.
WIDEST_VECTORS static void through_column(const Task *task, size_t column, float *scratch) {
  const Pass *pass = task->pass;
  size_t size = task->op->recurrence.key_size, bytes = size * sizeof *scratch;
  float *d_cell = scratch, *zeros = d_cell + size, *cells = zeros + size,
        *misses = cells + pass->tokens * size;
  memset(scratch, 0, 2 * bytes);
  for (size_t token = 0; token < pass->tokens; token++) {
    float *cell = cells + token * size;
    memcpy(cell, pass->places[token].position ? cell - size : zeros, bytes);
    misses[token] = advance_cell(task, offsets_of(task->op, token, column), cell);
  }
  for (size_t token = pass->tokens; token--;) {
    const float *cell = cells + token * size;
    bool is_first = !pass->places[token].position;
    through_token(task, offsets_of(task->op, token, column), is_first ? zeros : cell - size, cell,
                  misses[token], d_cell);
    if (is_first) memset(d_cell, 0, bytes);
  }
}

// No two key heads share a gradient.
static bool through_key_head(void *user, size_t key_head, float *scratch, Error *error) {
  (void)error;
  const Task *task = user;
  for (size_t column = 0; column < task->op->width; column++)
    if (key_head_of(task->op->recurrence, column) == key_head) through_column(task, column, scratch);
  return true;
}

bool recurrence_backward(const Pass *pass, const Op *op, Slot *gradients, Error *error) {
  return parallel_for(pass->interpreter->threads, op->recurrence.key_heads,
                      (pass->tokens + 2) * (op->recurrence.key_size + 1), through_key_head,
                      &(Task){pass, op, .gradients = gradients}, error);
}
