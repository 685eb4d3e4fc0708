// Runs a template section, which is untrusted.
#pragma once

#include "runtime/embedded/chat/template/vm.h"

// Returns the output as a string. `variables` is a dict.
Value template_run(Vm *vm, const void *section, size_t size, Value variables);
