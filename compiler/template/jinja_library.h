// Jinja's functions, methods, filters and tests, defined in Jinja over the VM's few builtins.
#pragma once

#include "compiler/template/jinja_tree.h"

typedef struct {
  const char *names; // separated by spaces
  const char *parameters;
  const char *body; // an expression
} JinjaDefinition;

// `kind` is that of the call. Returns NULL if there is no such definition.
const JinjaDefinition *jinja_library_find(JinjaKind kind, const char *name);

// Whether transformers has a definition of this name that the library does not.
bool jinja_library_lacks(JinjaKind kind, const char *name);
