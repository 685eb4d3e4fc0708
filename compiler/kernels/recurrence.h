// The gated delta rule. A few invocations hold a column of a head's cell in registers, over all of a step's
// tokens.
//
// A cell cannot be stepped back, so the state holds no live one. It is a ring of *periods* of 16 positions.
// Each has the cell as the period began, and the update that each of its tokens made. A step starts from its
// period's cell and repeats those updates, which gives the same bits again. So it can start at any recent
// position.
#pragma once

#include "compiler/kernels/kernel.h"

enum {
  RECURRENCE_PERIOD = 16,
  RECURRENCE_REWIND = 2 * RECURRENCE_PERIOD, // positions that the ring can always go back by
};

typedef struct RecurrenceSpec {
  RecurrenceShape shape;
  uint32_t qkv, decay, rate, output; // activations
} RecurrenceSpec;

StateShape recurrence_state_shape(const State *cell);

// All columns of a head read its remembered keys and decays. They count as its history, which a step of more
// than RECURRENCE_REWIND tokens must store in a dispatch of its own.
KernelBuilder recurrence_kernel;
