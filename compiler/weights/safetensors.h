// Opens safetensors files as one tensor source.
#pragma once

#include "compiler/base/arena.h"
#include "compiler/weights/file.h"
#include "compiler/weights/source.h"

// Reads and checks the headers.
TensorSource *safetensors_open(Arena *arena, const char *const *paths, size_t count, Error *error);

// Widens any run of a tensor's values, which must exist, counting through its rows.
bool safetensors_read(const SourceTensor *tensor, uint64_t first, size_t count, float *values, Error *error);

// From now on, gives the transposes of the matrices whose names have one of these endings.
void safetensors_transpose(Arena *arena, TensorSource *source, const char *const *endings);

// Where a tensor's values are. The blocks and scales of MXFP4 are bytes, which can be read in no other way.
typedef struct {
  const WeightFile *file;
  uint64_t offset;
  FloatType type;
  bool is_bytes;
} TensorPlace;

TensorPlace safetensors_place(const SourceTensor *tensor);
