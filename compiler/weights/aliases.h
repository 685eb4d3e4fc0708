// Which stored tensor stands for which of a model's, as transformers' from_pretrained decides it.
#pragma once

#include "compiler/base/job.h"
#include "compiler/weights/source.h"

// Gives the tensors their usual names, and passes over the heads of other tasks. `tied` comes in as the
// config states it, and is cleared if the checkpoint holds a head that differs from the embedding.
bool resolve_aliases(Job *job, TensorSource *source, bool *tied, Error *error);
