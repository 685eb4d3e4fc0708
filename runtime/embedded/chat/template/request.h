// Turns a chat request into the variables that transformers would give a template.
#pragma once

#include "runtime/embedded/chat/template/vm.h"

// Returns a dict, in which the text of users and tools is marked CHAR_PLAIN.
Value request_variables(Vm *vm, const ingot_chat_request *request);

// The same in steps: the request's JSON as a dict, all of its messages as they were given, and the variables.
Value request_body(Vm *vm, const ingot_chat_request *request);
Value request_messages(Vm *vm, const ingot_chat_request *request, Value body);
Value request_variables_from(Vm *vm, Value body, Value messages);

// Undefined if the key is missing or null.
Value member(Value dict, const char *name);

// A member that must be of one type if it is there at all.
Value typed_member(Vm *vm, Value dict, const char *name, ValueType type);

void put_member(Vm *vm, Value *dict, const char *name, Value value);

static inline bool is_given(Value value) { return value.type != VALUE_UNDEFINED; }
