// Turns the tokenizer in a GGUF file's metadata back into the tokenizer.json that it came from.
#pragma once

#include "compiler/base/error.h"

#include <jansson.h>

// The caller owns the result, which is NULL on failure.
json_t *tokenizer_from_gguf(const json_t *metadata, Error *error);
