// What tokenizer_config.json and the older files beside it add to a tokenizer, as transformers reads them.
#pragma once

#include "compiler/weights/checkpoint.h"

// The classes of transformers that build their own tokenizer around a vocabulary.
typedef enum { CLASS_GENERIC, CLASS_GPT2, CLASS_LLAMA, CLASS_QWEN2, CLASS_XLM_ROBERTA } TokenizerClass;

typedef struct {
  Job *job;
  json_t *config, *special_tokens_map; // the files, or NULL
  TokenizerClass class;
  json_t *named;  // bos_token and the like, each a string or an object with a "content"
  json_t *listed; // the special tokens that have no name, likewise
} TokenizerSettings;

bool tokenizer_settings_read(Checkpoint *source, const char *model_type, TokenizerSettings *settings,
                             Error *error);

// The text of each named token, as a chat template sees it.
json_t *tokenizer_settings_variables(const TokenizerSettings *settings);

// Appends to the added tokens of `json`, a tokenizer.json, those that the settings and added_tokens.json
// have.
bool tokenizer_settings_add_tokens(const TokenizerSettings *settings, Checkpoint *source, json_t *json,
                                   Error *error);
