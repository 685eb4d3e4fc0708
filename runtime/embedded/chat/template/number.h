// Numbers to text and back, as Python does it and whatever the host's locale.
#pragma once

#include "runtime/embedded/chat/template/text.h"

// Reads a whole string as a decimal number. Undefined if it is not one.
Value number_from_string(Vm *vm, Value string);

// The fewest digits that read back as the same finite number.
void write_float(Vm *vm, Writer *out, double real);
