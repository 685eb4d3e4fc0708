// Arguments that are not written as JSON. A tagged one is mere text, and its schema says which value it
// stands for.
#pragma once

#include "runtime/embedded/chat/reply/settings.h"
#include "runtime/embedded/chat/schema/document.h"

// These three take any value for a schema, since one that is not enforced has not been checked.

// What the schema refers to in `root`, or else the schema.
const Value *resolve_reference(Vm *vm, const Value *root, const Value *schema);

// The keyword's value in the tool's parameters, or in what they refer to.
Value parameters_member(Vm *vm, const Tool *tool, const char *keyword);

// The types that the schema may allow.
uint32_t argument_types(Vm *vm, const Value *root, const Value *schema);

// The value that the text spells in JSON or in Python, or undefined. `is_json` may be NULL.
Value parse_literal(Vm *vm, const char *text, size_t size, bool *is_json);

// The dict that Python's keyword arguments spell, or undefined.
Value parse_keywords(Vm *vm, const char *text, size_t size);

// Adds the JSON of the value that the text spells, or else of the text as a string.
void add_typed_value(Vm *vm, Buffer *json, const char *text, size_t size, uint32_t types);
