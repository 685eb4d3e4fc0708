// Everything about text that goes into a pack: the tokenizer, the chat template and what ends a reply.
#pragma once

#include "compiler/recipe/recipe.h"
#include "compiler/template/template.h"

typedef struct {
  bool has_tokenizer;
  Tokenizer tokenizer;
  json_t *tokenizer_config, *special_tokens_map; // either may be NULL
  Bytes template_section;                        // empty if there is no template
  Bytes syntax_section;                          // empty if replies have neither reasoning nor tool calls
  Bytes embedder_section;                        // empty for a model that generates text
  LIST(uint32_t) stop_ids;                       // ascending
  LIST(const char *) stop_strings;
} TextAssets;

// Finds the files that the recipe and its checkpoint name, and compiles them.
bool text_assets_compile(Recipe *recipe, TextAssets *assets, Error *error);
