// A matrix product's ends: where its weights are, and what becomes of its results. Every product kernel, from
// decode to prefill, is a way of getting from the one to the other.
#pragma once

#include "compiler/kernels/mailbox.h"

typedef struct {
  const KernelEnv *env;
  MatrixShape matrix;
  Step step;
  Value matrix_start, norm_start, plane; // as the parameters give them
  KirAccess weight_access;
  uint32_t input, output;
  const Mailbox *outbox; // takes the place of `output` in the resident kernel
} Projection;

Projection projection_of(const KernelSpec *spec);

bool projection_has_norm(const Projection *projection);

// A strip past the end repeats the last one.
Unit projection_load(const Projection *projection, Value strip, Value tile, Value unit);

// Columns 16 * `index` on of one of a strip's rows, as four f32x4, with zeros from `columns` on.
void projection_load_row(const Projection *table, Value strip, Value row, Value index, uint32_t columns,
                         Value quads[4]);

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
  Value fetched, bias; // what finishing needs from memory, loaded early
} Quad;

// `row` counts from the dispatch's first strip. Tokens and rows past the end are not live.
Quad quad_prepare(const Projection *projection, Value token, Value row);
void quad_finish(const Projection *projection, const Quad *quad, Value sums);

// A position's keys, then its values. `element` is U32, U32X2 or U32X4.
Array cache_row(const KernelEnv *env, KirAccess access, KirType element, Step step, Value plane,
                Value position);
uint32_t cache_row_bytes(const KernelEnv *env);
