// The gated delta rule on the CPU.
#pragma once

#include "compiler/interpreter/pass.h"

bool recurrence_forward(const Pass *pass, const Op *op, float *y, Error *error);

// For whole texts. Adds to the gradients of the op's inputs what follows from its own.
bool recurrence_backward(const Pass *pass, const Op *op, Slot *gradients, Error *error);
