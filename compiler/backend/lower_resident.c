#include "compiler/backend/resident_schedule.h"

static void add_cost(Cost *total, Cost cost) {
  total->bytes += cost.bytes;
  total->bytes_per_position += cost.bytes_per_position;
  total->flops += cost.flops;
  total->flops_per_position += cost.flops_per_position;
}

static void add_run(Lowering *lowering, const Run *run, Tensor *mailboxes) {
  Task *task = add_task(lowering, "layers", resident_kernel, run->stages.items->stage, NULL, mailboxes);
  for (const Placed *placed = run->stages.items; placed < END_OF(run->stages); placed++) {
    const Stage *stage = placed->stage;
    const Shards *shards = shards_of(lowering->part, stage);
    KernelSpec spec = core_spec(lowering->part, stage, 1);
    task_use_stage(lowering, task, stage, true);
    task_use_stage(lowering, task, stage, false);
    for (size_t i = 0; i < shards->count; i++)
      add_cost(&task->cost, product_cost(stage, &shards->items[i], 1));
    if (!stage->matrix) add_cost(&task->cost, attention_cost(&spec));
  }
  task->spec.layers = &run->schedule;
  task->weights_buffer = run->weights_buffer;
  mailboxes->size = larger(mailboxes->size, run->mailbox_words * 4);
}

// The runs share their mailboxes, with tags of their own, and the embedding's gather clears them.
bool lower_with_resident(Lowering *lowering, size_t end) {
  Arena *arena = &lowering->variant->arena;
  Tensor *mailboxes = new_tensor(lowering, "mailboxes", 0);
  const Stage *stages = lowering->part->model->plan.stages.items;
  uint32_t first_tag = 2; // 0 is none, and the one before a run's first is for its inputs
  for (size_t stage = 0; stage < end;) {
    Run *run = NEW(arena, Run, 1);
    bool starts_layer = !stage || stages[stage].layer != stages[stage - 1].layer;
    if (!starts_layer || !run_gather(arena, lowering->part, stage, first_tag, run) ||
        !run_link(arena, lowering->part, run)) {
      lower_stages(lowering, stage, stage + 1);
      stage++;
      continue;
    }
    run_finish(arena, run);
    add_run(lowering, run, mailboxes);
    first_tag += run->schedule.layers + 1;
    stage = run->end;
  }
  Task *gather = lowering->program.tasks.items;
  gather->output = mailboxes;
  gather->spec.size = mailboxes->size;
  task_use(lowering, gather, mailboxes, true);
  return mailboxes->size > 0;
}
