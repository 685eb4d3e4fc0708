// Opens safetensors files as one tensor source.
#pragma once

#include "compiler/base/arena.h"
#include "compiler/weights/source.h"

// Reads and checks the headers.
TensorSource *safetensors_open(Arena *arena, const char *const *paths, size_t count, Error *error);

// Widens any run of a tensor's values, which must exist, counting through its rows.
bool safetensors_read(const SourceTensor *tensor, uint64_t first, size_t count, float *values, Error *error);

// From now on, gives the transposes of the matrices whose names have one of these endings.
void safetensors_transpose(Arena *arena, TensorSource *source, const char *const *endings);
