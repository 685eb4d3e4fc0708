// Turns a chat request into the variables that transformers would give a template.
#pragma once

#include "runtime/embedded/chat/template/members.h"

// Returns a dict, in which all text but the system's is marked CHAR_PLAIN.
Value request_variables(Vm *vm, const ingot_chat_request *request);

// The same in steps: the request's JSON as a dict, all of its messages as they were given, and the variables.
Value request_body(Vm *vm, const ingot_chat_request *request);
Value request_messages(Vm *vm, const ingot_chat_request *request, Value body);
Value request_variables_from(Vm *vm, Value body, Value messages);
