// What Qwen3.5 shares with its mixtures of experts, which differ only in their MLP.
#pragma once

#include "models/models.h"

// `mlp` takes a layer's normed row, and gives what is added to the residual.
void qwen3_5_build(Net *net, const Op *(*mlp)(const Net *net, const Op *x));

extern const Spelling QWEN3_5_PREFIXES[];
extern const Spelling QWEN3_5_GGUF_KEYS[];
extern const GgufModule QWEN3_5_GGUF_MODULES[];
void qwen3_5_describe_gguf(json_t *config);
