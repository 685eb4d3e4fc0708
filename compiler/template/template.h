// Compiles a chat template, Jinja or MLC's, into a pack's template section.
#pragma once

#include "compiler/tokenizer/tokenizer.h"

// Where a template may come from. Any member may be NULL. The first of `conv_template`, `jinja` and the
// "chat_template" of `tokenizer_config` that is present is the one compiled.
typedef struct {
  json_t *conv_template; // a full object, a known name, or an object with a known name and overrides

  const char *jinja;      // the text of chat_template.jinja, or of the recipe's own template
  const char *jinja_name; // what errors call that text

  // The files of these names. They also give Jinja its bos_token, eos_token and the like.
  json_t *tokenizer_config;
  json_t *special_tokens_map;
} TemplateSource;

typedef struct {
  Bytes section; // the contents of PACK_SECTION_TEMPLATE; empty when the source has no template

  // What ends the assistant's turn. Every id has a token, and no string is the text of an added token.
  LIST(uint32_t) stop_ids;
  LIST(const char *) stop_strings;

  LIST(const char *) notes; // for the user
} ChatTemplate;

// Fills `result` with memory from `arena`. A construct that is not supported fails with its line.
bool template_compile(Arena *arena, const TemplateSource *source, const Tokenizer *tokenizer,
                      ChatTemplate *result, Error *error);
