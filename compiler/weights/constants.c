#include "compiler/weights/constants.h"

#include "compiler/graph/rows.h"

#include <math.h>

static bool read_tensor(const TensorSource *source, const Op *op, float *values, Error *error) {
  if (!source_read(source, source_find(source, op->weight->name), 0, op->weight->rows, values, error))
    return false;
  for (size_t i = 0; i < op->width; i++)
    if (!isfinite(values[i])) return fail(error, "tensor %s has a value of %g", op->weight->name, values[i]);
  return true;
}

const float *constant_values(Arena *arena, const TensorSource *source, const Op *op, Error *error) {
  const float *inputs[OP_MOST_INPUTS] = {0};
  for (size_t i = 0; i < op_input_count(op); i++)
    if (!(inputs[i] = constant_values(arena, source, op->inputs[i], error))) return NULL;
  float *values = NEW(arena, float, op->width);
  if (op->kind == OP_TENSOR) return read_tensor(source, op, values, error) ? values : NULL;
  op_compute_row(op, inputs, 0, values);
  return values;
}
