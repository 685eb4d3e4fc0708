// Compiles a chat template, Jinja or MLC's, into a pack's template section.
#pragma once

#include "compiler/tokenizer/tokenizer.h"

// Where a template may come from. Any member may be NULL. The first of `conv_template`, `jinja` and
// `configured` that is present is the one compiled.
typedef struct {
  json_t *conv_template; // a full object, a known name, or an object with a known name and overrides

  const char *jinja;      // the text of chat_template.jinja, or of the recipe's own template
  const char *jinja_name; // what errors call that text

  const char *tool_use, *tool_use_name; // likewise, for requests with tools

  json_t *configured;        // the "chat_template" of a JSON file
  const char *configured_in; // that file's name

  json_t *variables; // bos_token, eos_token and the like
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
