// Rows of one or more of a checkpoint's tensors, packed as one matrix.
#pragma once

#include "compiler/graph/fusion.h"
#include "compiler/quant/format.h"

// The rows of `weight` in `view`. The i-th is at `first_row` + `spacing` * the place of i in `layout`.
typedef struct {
  const Weight *weight;
  View view;
  Layout layout;
  uint32_t first_row, spacing;
} MatrixPart;

// Consecutive strips in one format.
typedef struct {
  const WeightFormat *format;
  uint32_t first_strip, strips, strip_bytes;
  uint64_t offset; // in the weights section
} Segment;

enum { MATRIX_MOST_PARTS = MOST_JOINED_PRODUCTS };

typedef struct {
  MatrixPart parts[MATRIX_MOST_PARTS];
  uint32_t part_count, strips, tiles;
  uint32_t experts; // each of which has the parts, in an equal share of the strips; or 0
  Segment segments[MATRIX_MOST_PARTS];
  uint32_t segment_count;
} Matrix;

// Adds one part, or interleaves two, in strips of their own.
void matrix_add_block(Matrix *matrix, const MatrixPart *parts, uint32_t count);

// Repeats the blocks for each expert, if their weights are stacked.
void matrix_stack(Matrix *matrix);

// Those of one expert, or all.
static inline uint32_t matrix_own_strips(const Matrix *matrix) {
  return matrix->strips / larger(matrix->experts, 1);
}

// The part that must have the same format, or NULL. Two that are interleaved share their strips, and an
// expert's two share a kernel.
const MatrixPart *matrix_partner(const Matrix *matrix, const MatrixPart *part);

// Where a packed row comes from. `weight` is NULL for padding.
typedef struct {
  const Weight *weight;
  uint32_t row;
} RowSource;

RowSource matrix_row_source(const Matrix *matrix, uint32_t row);

// The inverse. False if the matrix does not hold that row.
bool matrix_find_row(const Matrix *matrix, RowSource source, uint32_t *row);

// Cuts the matrix into segments, given a format for each part. Partners must have the same.
void matrix_set_formats(Matrix *matrix, const WeightFormat *const *formats);

const Segment *matrix_segment(const Matrix *matrix, uint32_t strip);

// In the weights section.
uint64_t matrix_start(const Matrix *matrix);
uint64_t matrix_end(const Matrix *matrix);
