// Products of activations with a checkpoint's matrix, which is read a few rows at a time and never kept.
// A token's result does not depend on the other tokens or on the thread count.
#pragma once

#include "compiler/weights/source.h"

typedef struct {
  const TensorSource *source;
  const SourceTensor *tensor;
  unsigned threads;
  uint32_t first_row, rows; // of the tensor
} StreamedMatrix;

// y[token][row] += sum over columns of matrix[row][column] * x[token][column]
bool product(StreamedMatrix matrix, const float *x, size_t tokens, float *y, Error *error);

// x[token][column] += sum over rows of matrix[row][column] * y[token][row]
bool product_transposed(StreamedMatrix matrix, const float *y, size_t tokens, float *x, Error *error);
