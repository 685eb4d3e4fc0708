// How the workgroups of the resident kernel hand results to each other.
//
// There is no device-wide barrier. Each word is an f32 whose low byte is replaced by a tag, the layer's
// number, so a reader spins on the data itself and a hand-over costs one trip through the L2 cache. A mailbox
// is reused by every layer: nobody can write it again before all its readers have contributed to a later
// stage.
#pragma once

#include "compiler/kernels/kernel.h"

enum { MAILBOX_MOST_LAYERS = 254 };

typedef struct {
  uint32_t offset; // bytes, in the work buffer
  Value tag;
  Variable patience; // the spins left to this invocation for one wait, which is 0 after a time-out
} Mailbox;

uint32_t mailbox_bytes(uint32_t pairs);

// Send an f32x2, and an f32x4 as pairs 2 * `index` and 2 * `index` + 1.
void mailbox_send(const Mailbox *box, Value index, Value pair);
void mailbox_send_quad(const Mailbox *box, Value index, Value quad);

// Waits for `count` pairs. An invocation that is not `needed` does not wait. When patience
// runs out, it sets the FAULT word and returns whatever is there.
void mailbox_receive(const Mailbox *box, Value needed, const Value *indices, uint32_t count, Value *pairs);
