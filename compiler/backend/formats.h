// Gives each matrix its formats, from the recipe and from what the checkpoint holds.
#pragma once

#include "compiler/backend/model.h"

// `source` may be NULL. Fails on a rule that matches nothing.
bool model_choose_formats(Model *model, const BackendOptions *options, const TensorSource *source,
                          Error *error);

bool source_is_quantized(const TensorSource *source);

// The weight's format in the checkpoint, if `format` can take over its codes, or else NULL.
const WeightFormat *kept_format(const TensorSource *source, const Weight *weight, const WeightFormat *format);

// NULL for a weight that is in no matrix.
const WeightFormat *model_format_of(const Model *model, const Weight *weight);

// The formats in use, by their share of the weights, such as "q4_k+q6_k".
const char *model_format_names(const Model *model);
