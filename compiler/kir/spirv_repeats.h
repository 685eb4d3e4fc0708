// Kernels build the same value many times. Drivers would notice, but the repeats would be a third of a pack's
// code.
#pragma once

#include "compiler/kir/spirv.h"

enum { REPEAT_BUCKETS = 4096 };

typedef struct {
  uint32_t start, bucket; // the first is in the body
  uint32_t earlier;       // in that bucket, counting from 1
} Known;

// The instructions whose results can be used at the end of the body.
typedef struct {
  LIST(Known) known;
  uint32_t latest[REPEAT_BUCKETS];
} Repeats;

// For the body's last instruction, at `start`, which must depend on nothing but its operands. If it is known,
// this takes it back. Returns the id of its result.
uint32_t repeats_merge(Arena *arena, Repeats *repeats, Words *body, uint32_t start);

// Keeps only the first `count`, as at the end of a block.
void repeats_forget(Repeats *repeats, size_t count);
