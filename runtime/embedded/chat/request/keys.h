// The keys that a request may have. docs/reference/server.md lists them.
#pragma once

#include "runtime/embedded/chat/template/members.h"

// The request without nulls, and with the keys of "extra_body" at its top.
Value keys_flatten(Vm *vm, Value body);

// Refuses what looks like a misspelt key. `options` names the keys that the caller handles itself.
void keys_check_spelling(Vm *vm, Value body, const ingot_reply_options *options);

// Refuses keys that would change the reply, and are not implemented. Any other unknown key is passed over.
void keys_check_support(Vm *vm, Value body, const ingot_reply_options *options);
