#include "compiler/interpreter/experts.h"

#include <string.h>

// Choices are numbered through all tokens.
static bool multiply_expert(Arena *arena, const Pass *pass, const Op *op, uint32_t expert, float *y,
                            Error *error) {
  size_t chosen = op_routing(op)->chosen, rows = op->width / chosen, columns = op->weight->columns;
  LIST(size_t) choices = {0};
  for (size_t choice = 0; choice < pass->tokens * chosen; choice++)
    if ((uint32_t)pass_row(pass, op->inputs[1], choice / chosen)[choice % chosen] == expert)
      PUSH(arena, choices, choice);
  if (!choices.count) return true;

  float *inputs = NEW(arena, float, choices.count *columns),
        *results = NEW(arena, float, choices.count *rows);
  size_t sharing = op->inputs[0]->width == columns ? chosen : 1;
  for (size_t i = 0; i < choices.count; i++)
    memcpy(inputs + i * columns, pass_input(pass, op, 0) + choices.items[i] / sharing * columns,
           columns * sizeof *y);
  StreamedMatrix matrix = pass_matrix(pass, op);
  matrix.rows = (uint32_t)rows;
  matrix.first_row = expert * matrix.rows;
  if (!product(matrix, inputs, choices.count, results, error)) return false;
  for (size_t i = 0; i < choices.count; i++)
    memcpy(y + choices.items[i] * rows, results + i * rows, rows * sizeof *y);
  return true;
}

bool expert_product(const Pass *pass, const Op *op, float *y, Error *error) {
  bool done = true;
  for (uint32_t expert = 0; done && expert < op->weight->experts; expert++) {
    Arena arena = {0};
    done = multiply_expert(&arena, pass, op, expert, y, error);
    arena_free(&arena);
  }
  return done;
}
