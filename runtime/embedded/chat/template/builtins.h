// The functions that bytecode calls; bytecode.h says what each does. Arguments may be of any type.
#pragma once

#include "runtime/embedded/chat/template/vm.h"

enum { BUILTIN_MAX_ARITY = 5 };

#define X(name, arity) Value builtin_##name(Vm *vm, const Value *args);
TEMPLATE_BUILTINS(X)
#undef X
