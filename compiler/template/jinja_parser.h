// Parses Jinja into a tree. Errors begin with their line.
#pragma once

#include "compiler/base/error.h"
#include "compiler/template/jinja_tree.h"

// Returns a JINJA_BLOCK, or NULL.
JinjaNode *jinja_parse(Arena *arena, const char *source, Error *error);

// Parses what would stand between {{ and }}.
JinjaNode *jinja_parse_expression(Arena *arena, const char *source, Error *error);
