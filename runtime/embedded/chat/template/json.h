// Reads JSON strictly, keeping the order of keys and the origin of each character.
#pragma once

#include "runtime/embedded/chat/template/value.h"

// If the string is not JSON, returns undefined and the character at which it goes wrong in `error_at`.
// That alone is not recorded as a failure.
Value value_from_json(Vm *vm, Value string, uint32_t *error_at);
