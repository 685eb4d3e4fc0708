// The gate of an embedding model or a reranker: its output for some texts, against the source's in f32.
#pragma once

#include "compiler/gates/device.h"
#include "compiler/gates/verify.h"

// `pack` is open, or zeros for a simulation. `recipe` is open, or has no job if there is no source.
bool verify_embeddings(const VerifyOptions *options, Recipe *recipe, DevicePack *pack, json_t *report,
                       Error *error);
