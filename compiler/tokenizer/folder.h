// A checkpoint's tokenizer, in whichever files it has, as the tokenizer.json that AutoTokenizer would save.
#pragma once

#include "compiler/tokenizer/settings.h"

typedef struct {
  Checkpoint *source;
  const char *file; // the one to read, which then overrules the tokenizer's class; or NULL to look for one
  const char *model_type;

  // What tokenizer_folder_read finds. The job owns it.
  const char *path; // of the vocabulary
  json_t *json;     // NULL if there is no tokenizer
  TokenizerSettings settings;
} TokenizerFolder;

// Whether any of the files that can hold a vocabulary is there.
bool tokenizer_folder_exists(Checkpoint *source, bool *exists, Error *error);

bool tokenizer_folder_read(TokenizerFolder *folder, Error *error);

// Takes out the added tokens that have no row in the model, and gives their texts.
Names tokenizer_folder_trim(TokenizerFolder *folder, uint32_t rows);
