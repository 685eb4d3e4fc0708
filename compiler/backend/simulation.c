#include "compiler/backend/simulation.h"

#include "compiler/backend/strips.h"

#include <string.h>

typedef struct {
  TensorSource source;
  const TensorSource *original;
  Model model;
} Simulation;

// The matrix that holds a row of a weight, or NULL. Those in no matrix stay as they are.
static const Matrix *find_row(const Model *model, RowSource source, uint32_t *row) {
  for (size_t i = 0; i < model->plan.matrices.count; i++)
    if (matrix_find_row(model->plan.matrices.items[i], source, row)) return model->plan.matrices.items[i];
  return NULL;
}

// Each strip is quantized once, when the first of its rows comes up.
static bool read_packed(const Simulation *simulation, const Weight *weight, uint32_t first_row,
                        size_t row_count, float *values, Error *error) {
  Arena arena = {0};
  StripReader reader = strip_reader_new(&arena, &simulation->model, simulation->original);
  const Strip *strip = reader.strip;
  bool *done = NEW(&arena, bool, row_count), read = true;
  for (uint32_t i = 0, packed; read && i < row_count; i++) {
    const Matrix *matrix =
        done[i] ? NULL : find_row(&simulation->model, (RowSource){weight, first_row + i}, &packed);
    if (!matrix || !(read = strip_read(&reader, matrix, packed / STRIP_ROWS, error))) continue;
    strip_dequantize(reader.strip);
    for (uint32_t row = 0; row < STRIP_ROWS; row++) {
      RowSource source = matrix_row_source(matrix, packed / STRIP_ROWS * STRIP_ROWS + row);
      size_t wanted = source.row - first_row;
      if (source.weight != weight || wanted >= row_count) continue;
      memcpy(values + wanted * strip->columns, strip->values + row * strip->width,
             strip->columns * sizeof *values);
      done[wanted] = true;
    }
  }
  arena_free(&arena);
  return read;
}

static bool read_rows(const TensorSource *source, const SourceTensor *tensor, uint64_t first_row,
                      size_t row_count, float *values, Error *error) {
  const Simulation *simulation = (const Simulation *)source;
  if (tensor->stored)
    return read_packed(simulation, tensor->stored, (uint32_t)first_row, row_count, values, error);
  return source_read(simulation->original, source_find(simulation->original, tensor->name), first_row,
                     row_count, values, error);
}

TensorSource *simulation_open(Arena *arena, const BackendOptions *options, const TensorSource *source,
                              Error *error) {
  Simulation *simulation = NEW(arena, Simulation, 1);
  *simulation = (Simulation){{.read = read_rows}, source};
  const Model *model = &simulation->model;
  if (!model_build_matrices(arena, options, source, &simulation->model, error)) return NULL;
  for (size_t i = 0; i < model->graph.weights.count; i++) {
    const Weight *weight = model->graph.weights.items[i];
    PUSH(arena, simulation->source.tensors,
         (SourceTensor){weight->name, source_find(source, weight->name)->rank, weight->rows, weight->columns,
                        .stored = find_row(model, (RowSource){weight, 0}, &(uint32_t){0}) ? weight : NULL});
  }
  source_sort(&simulation->source);
  return &simulation->source;
}
