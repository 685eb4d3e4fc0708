// Values as text. A character keeps its origin, even through escaping.
#pragma once

#include "runtime/embedded/chat/template/text.h"

// Python's str().
void write_value(Vm *vm, Writer *out, Value value);
Value value_to_string(Vm *vm, Value value);

// The options of Python's json.dumps.
typedef struct {
  bool ensure_ascii, sort_keys;
  Value indent; // a string, or none to stay on one line
  Value item_separator, key_separator;
} JsonStyle;

void write_json(Vm *vm, Writer *out, Value value, const JsonStyle *style);
