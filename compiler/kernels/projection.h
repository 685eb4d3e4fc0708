// A matrix product's ends: where its weights are, and what becomes of its results. Every product kernel, from
// decode to prefill, is a way of getting from the one to the other.
#pragma once

#include "compiler/kernels/evaluation.h"
#include "compiler/kernels/experts.h"
#include "compiler/kernels/hints.h"

typedef struct {
  const KernelEnv *env;
  MatrixShape matrix;
  Step step;
  Value matrix_start, constants; // as the parameters give them
  StateAddress state;
  KirAccess weight_access;
  uint32_t input;      // the operand's byte offset
  const Formula *norm; // whose input it reads in place of an operand, or NULL
  const Formula *epilogue;
  const Route *routes; // in the resident kernel
  // With experts, the matrix is that of this group's, and the step's tokens are its choices.
  ExpertGroup group;
} Projection;

Projection projection_of(const KernelSpec *spec);
Site projection_site(const Projection *projection);

static inline bool projection_has_norm(const Projection *projection) { return projection->norm != NULL; }

static inline bool projection_has_experts(const Projection *projection) {
  return projection->group.index != NULL;
}

// Where one of the step's tokens has its input: from `first_tile` on, in a row of `tiles`.
typedef struct {
  uint32_t tiles;
  Value row, first_tile;
} InputPlace;

InputPlace projection_input(const Projection *projection, Value token);

// As operand_index, for a run of that input.
static inline Value input_run_index(InputPlace input, Value run) {
  return operand_index(input.tiles, input.row, mad(input.first_tile, TILE_COLUMNS / 8, run));
}

// A strip past the end repeats the last one.
Unit projection_load(const Projection *projection, Value strip, Value tile, Value unit);

// A unit in variables, for carrying round a loop.
typedef struct {
  Unit initial;
  Variable parts[UNIT_PARTS];
} UnitVariable;

UnitVariable unit_variable(Unit initial);
Unit unit_current(const UnitVariable *carried);
void unit_set(const UnitVariable *carried, Unit value);

// Results are finished four at a time: rows `row` to `row` + 3 of the product, for one token.
typedef struct {
  Value live, token, row;
  Evaluation *blocks; // of the epilogue, with what they need from memory loaded early
} Quad;

// `row` counts from the dispatch's first strip. Tokens and rows past the end are not live.
Quad quad_prepare(const Projection *projection, Value token, Value row);
void quad_finish(const Projection *projection, const Quad *quad, Value sums);
