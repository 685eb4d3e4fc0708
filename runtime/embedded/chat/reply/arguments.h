// A tagged argument is mere text. Its schema says which JSON value it stands for.
#pragma once

#include "runtime/embedded/chat/reply/settings.h"

enum {
  TYPE_STRING = 1 << VALUE_STRING,
  TYPE_BOOLEAN = 1 << VALUE_BOOLEAN,
  TYPE_ANY = (1 << VALUE_TYPE_COUNT) - 1,
};

// The definition in `root` that the schema refers to, or else the schema.
Value resolve_reference(Value root, Value schema);

// A bit for each ValueType that the schema may allow.
unsigned argument_types(Value root, Value schema);

// Adds the JSON of the value that the text spells in JSON or in Python, or else of the text as a string.
void add_typed_value(Vm *vm, Buffer *json, const char *text, size_t size, unsigned types);
