// Brings weights into a multiprocessor's L1 cache before the stage that needs them, by reading one word of
// each 32-byte sector. That takes an eighth of the registers that loading them early would.
#pragma once

#include "compiler/kernels/projection.h"

enum { LOOKAHEAD_SPANS = 4 * LAYER_MATRICES }; // two layers' gains and matrices

// Bytes of a binding, from `start` on. `start` and `last` count 16-byte steps.
typedef struct {
  uint32_t binding, size;
  Value start, last;
} Span;

// A cursor over the bytes that a workgroup will read, in the order that it will read them.
typedef struct {
  const Target *target;
  uint32_t threads;
  Span spans[LOOKAHEAD_SPANS];
  uint32_t span_count;
  uint32_t cursor; // in rounds, in each of which every invocation reads one word
  Variable *words;
  uint32_t unread; // how many of them hold words that have not been collected
  Variable sink;   // depends on every word, so that the driver keeps the loads
} Lookahead;

// At most `most_kib` may be touched between two collections.
Lookahead lookahead_begin(const Target *target, uint32_t threads, uint32_t most_kib);

// Seems to write the sink to that place in the work buffer, and never does.
void lookahead_finish(const Lookahead *ahead, uint32_t offset);

// Adds a stage's gains, if it has any, and its strips. Returns the cursor's value after them.
uint32_t lookahead_add(Lookahead *ahead, const Projection *projection, Value first_strip, uint32_t strips);

uint32_t lookahead_rounds(const Lookahead *ahead, uint32_t kib);

// Starts on the rounds up to `end`, but not before `progress` has been computed.
void lookahead_touch(Lookahead *ahead, uint32_t end, Value progress);

// Uses the words read so far, which waits for them.
void lookahead_collect(Lookahead *ahead);
