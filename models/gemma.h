// What Gemma 2 and 3 share.
#pragma once

#include "models/attention.h"
#include "models/models.h"

// Has a norm on both sides of each branch.
const Op *gemma_block(const Net *net, const Op *x, Attending how);

// The scale of the scores, and the biases. Attention that looks ahead is refused.
Attending gemma_attending(const Net *net);

extern const GgufModule GEMMA_GGUF_MODULES[];

// GGUF keeps no scale for the scores. It is the head's size, except in the 27B, known by its count of layers.
void gemma_describe_scale(json_t *config, json_int_t layers_of_27b);
