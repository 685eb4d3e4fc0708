// Clients have several ways to ask for one thing. The rest of the library knows one.
#pragma once

#include "runtime/embedded/chat/template/members.h"

// A flattened request, with each synonym put as the key that it stands for. Its "tools" are only those that
// the prompt should offer.
Value synonyms_resolve(Vm *vm, Value body);

// The name under which a flattened request gave `key`.
const char *synonym_used(Value body, const char *key);
