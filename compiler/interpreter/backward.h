// The derivative of each op.
#pragma once

#include "compiler/interpreter/pass.h"

// Adds to the gradients of an op's inputs what follows from its own. It evaluates the inputs that it needs.
// No span may have a cache.
bool pass_backward(Pass *pass, const Op *op, Slot *gradients, Error *error);
