// Describes a run of layers to the resident kernel.
#pragma once

#include "compiler/backend/lowering.h"
#include "compiler/kernels/resident/resident.h"

// A stage of the run.
typedef struct {
  const Stage *stage;
  uint32_t layer, position, form; // the first counts from the run's start
} Placed;

typedef struct {
  ResidentSchedule schedule;
  LIST(Placed) stages;
  size_t end; // among the model's stages
  uint32_t weights_buffer, state_buffer;
  uint32_t mailbox_words;
} Run;

// As many whole layers from stage `first` on as the kernel can take. False if that is none.
bool run_gather(Arena *arena, const Placement *part, size_t first, uint32_t first_tag, Run *run);

// Derives the mailboxes from what the stages read and write. False if that cannot be done safely.
bool run_link(Arena *arena, const Placement *part, Run *run);

// While a run is being described, a number is a table with gaps for the layers to which it does not matter.
void per_layer_set(Arena *arena, PerLayer *number, uint32_t layer, uint32_t value);

// Then each becomes a line, if one fits it, or else gets its place among the tables.
void run_finish(Arena *arena, Run *run);
