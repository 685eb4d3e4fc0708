// Refuses a text that is far too long for the context, at the cost of tokenizing only its start.
#pragma once

#include "runtime/embedded/chat/template/value.h"

// Fails with INGOT_ERROR_CONTEXT. A text that is only somewhat too long passes, so that the session can give
// its exact count. So does a value that is no string.
void refuse_overlong(Vm *vm, const ingot_pack *pack, Value text);
