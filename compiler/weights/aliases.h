// Which stored tensor stands for which of a model's, as transformers' from_pretrained decides it.
#pragma once

#include "compiler/base/job.h"
#include "compiler/weights/source.h"
#include "models/models.h"

// Gives the tensors their usual names, and passes over the heads of other tasks. `tied` comes in as the
// config states it, and is cleared if the checkpoint holds a head that differs from the embedding.
bool resolve_aliases(Job *job, TensorSource *source, const ModelConfig *model, bool *tied, Error *error);

// Only the first step of that: the architecture's own prefixes.
bool resolve_prefixes(Arena *arena, TensorSource *source, const Architecture *architecture, Error *error);

// The usual name for one that has such a prefix. NULL for a tensor that the model does not use.
const char *without_own_prefix(Arena *arena, const Architecture *architecture, const char *name);

// What a model of this config calls for, by name. Readers that split a fused tensor take their sizes from it.
const TensorSource *expected_tensors(Arena *arena, const ModelConfig *model);

// If the model wants the parts of a fused tensor, gives their names and rows, and returns how many there are.
typedef struct {
  const char *name;
  uint64_t rows, columns; // a bias's elements count as its rows
} TensorPart;

size_t parts_of_fused(Arena *arena, const TensorSource *expected, const char *name, TensorPart parts[3]);
