// OpenAI's messages, in the form that templates are written for.
#pragma once

#include "runtime/embedded/chat/template/members.h"

// Checks a list of messages, and returns new ones. Each has a "content", which is none only beside calls, and
// other than a string only from a tool. All text but the system's is marked CHAR_PLAIN, in place.
Value messages_prepare(Vm *vm, Value messages);

// Marks all the strings in a value of the request.
void mark_plain(Value value);

bool has_role(Value message, const char *role);
