#include "compiler/backend/lowering.h"
#include "compiler/kernels/recurrence.h"

static bool same_recurrence(const RecurrenceSpec *a, const RecurrenceSpec *b) {
  return a->shape.key_heads == b->shape.key_heads && a->shape.key_size == b->shape.key_size &&
         a->shape.value_heads == b->shape.value_heads && a->shape.value_size == b->shape.value_size &&
         a->shape.is_tiled == b->shape.is_tiled && a->qkv == b->qkv && a->decay == b->decay &&
         a->rate == b->rate && a->output == b->output;
}

// Layers that are alike share one, and with it their kernels.
static const RecurrenceSpec *spec_of(const Lowering *lowering, const Stage *stage) {
  Placement *part = lowering->part;
  RecurrenceSpec wanted = {stage->core->recurrence, stage->input, stage->decay, stage->rate, stage->output};
  for (size_t i = 0; i < part->recurrences.count; i++)
    if (same_recurrence(part->recurrences.items[i], &wanted)) return part->recurrences.items[i];
  RecurrenceSpec *kept = NEW(&lowering->variant->arena, RecurrenceSpec, 1);
  *kept = wanted;
  PUSH(&lowering->variant->arena, part->recurrences, kept);
  return kept;
}

static Task *add_dispatch(Lowering *lowering, const char *name, const Stage *stage, Stores stores) {
  Task *task = add_task(lowering, name, recurrence_kernel, stage, NULL, NULL);
  task->spec.recurrence = spec_of(lowering, stage);
  task->spec.stores = stores;
  task_use_stage(lowering, task, stage, false);
  return task;
}

void lower_recurrence(Lowering *lowering, const Stage *stage) {
  const Op *core = stage->core;
  bool would_collide = lowering->rows > RECURRENCE_REWIND;
  double cell = (double)core->width * core->recurrence.key_size;
  add_dispatch(lowering, stage->epilogue.name, stage, would_collide ? STORES_BUT_HISTORY : STORES_ALL)->cost =
      (Cost){.bytes = 4 * (cell + (double)lowering->rows * (core->inputs[0]->width + core->width)),
             .flops = cell * (11.0 * lowering->rows + 1.5 * RECURRENCE_PERIOD)};
  if (would_collide) add_dispatch(lowering, "history", stage, STORES_ONLY_HISTORY);
}
