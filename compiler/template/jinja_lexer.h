// Splits a Jinja template into tokens, with transformers' settings: trim_blocks and lstrip_blocks.
#pragma once

#include "compiler/base/arena.h"
#include "compiler/base/error.h"

typedef enum {
  JINJA_TOKEN_END,
  JINJA_TOKEN_TEXT,   // between tags, already trimmed
  JINJA_TOKEN_NAME,   // keywords too
  JINJA_TOKEN_SYMBOL, // an operator, a bracket, or one of {{ }} {% %}
  JINJA_TOKEN_STRING, // unquoted and unescaped
  JINJA_TOKEN_NUMBER, // as JSON spells it
} JinjaTokenKind;

typedef struct {
  JinjaTokenKind kind;
  unsigned line;
  const char *text; // ends in a NUL
  size_t size;
} JinjaToken;

// Returns the tokens, of which the last is JINJA_TOKEN_END, or NULL.
const JinjaToken *jinja_lex(Arena *arena, const char *source, Error *error);
