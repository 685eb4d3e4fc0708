// Turns the tokenizer in a GGUF file's metadata back into the tokenizer.json that it came from.
#pragma once

#include "compiler/base/error.h"

#include <jansson.h>

#define GGUF_TOKENIZER "tokenizer.ggml." // what its keys start with

// A token's type, as SentencePiece and GGUF number them.
enum { PIECE_NORMAL = 1, PIECE_UNKNOWN, PIECE_CONTROL, PIECE_USER_DEFINED, PIECE_UNUSED, PIECE_BYTE };

// The caller owns the result, which is NULL on failure.
json_t *tokenizer_from_gguf(const json_t *metadata, Error *error);
