// A graph wants each matrix of a layer's experts as one tensor, with one expert's rows after another's, as
// GGUF has them. These make such tensors of those that other checkpoints have.
//
// Each returns a source that owns `source`, or that one itself. On failure they close it, and return NULL.
#pragma once

#include "compiler/weights/source.h"
#include "models/model_config.h"

// Of tensors that hold all experts, with gate and up in one. Only safetensors can hold them in gpt-oss's way.
TensorSource *split_fused_experts(Arena *arena, TensorSource *source, bool is_safetensors,
                                  const ModelConfig *model, Error *error);

// Of a tensor for each expert.
TensorSource *stack_single_experts(Arena *arena, TensorSource *source, const ModelConfig *model,
                                   Error *error);
