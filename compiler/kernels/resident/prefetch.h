// Brings weights into a multiprocessor's L1 cache before the stage that needs them, by reading one word of
// each 32-byte sector. That takes an eighth of the registers that loading them early would.
#pragma once

#include "compiler/kernels/hints.h"
#include "compiler/kernels/kernel.h"

// Bytes of a binding, from `start` on. `start` and `last` count 16-byte steps.
typedef struct {
  uint32_t binding, size;
  Value start, last;
} Span;

// A cursor over the bytes that a workgroup will read, in the order that it will read them.
typedef struct {
  const Target *target;
  uint32_t threads;
  LIST(Span) spans;
  uint32_t cursor; // in rounds, in each of which every invocation reads one word
  Variable *words;
  uint32_t unread; // how many of them hold words that have not been collected
  Variable sink;   // depends on every word, so that the driver keeps the loads
} Prefetcher;

// At most `most_rounds` may be touched between two collections.
Prefetcher prefetch_begin(const Target *target, uint32_t threads, uint32_t most_rounds);

// Seems to write the sink to that place in the work buffer, and never does.
void prefetch_finish(const Prefetcher *ahead, uint32_t offset);

// Returns the cursor's value after it.
uint32_t prefetch_add(Prefetcher *ahead, Span span);

uint32_t prefetch_rounds(uint32_t threads, uint32_t bytes);

// Starts on the rounds up to `end`, but not before `progress` has been computed.
void prefetch_touch(Prefetcher *ahead, uint32_t end, Value progress);

// Uses the words read so far, which waits for them.
void prefetch_collect(Prefetcher *ahead);
