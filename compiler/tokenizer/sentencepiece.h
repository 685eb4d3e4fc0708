// Reads SentencePiece's own file, tokenizer.model.
#pragma once

#include "compiler/base/job.h"

// Gives a tokenizer.json that the job owns, or NULL. `renamed` is the config's added_tokens_decoder, whose
// texts replace those of spare pieces. With `legacy`, the text after an added token gets a space as the first
// does.
json_t *sentencepiece_read(Job *job, const char *path, const json_t *renamed, bool legacy, Error *error);
