#include "compiler/backend/schedule.h"

static bool overlap(const Tensor *a, const Tensor *b) {
  return a->offset < (uint64_t)b->offset + b->size && b->offset < (uint64_t)a->offset + a->size;
}

static void note_uses(const Tensors *tensors, size_t task) {
  for (size_t i = 0; i < tensors->count; i++) tensors->items[i]->last_use = task;
}

static void drop_dead(Tensors *alive, size_t task) {
  size_t kept = 0;
  for (size_t i = 0; i < alive->count; i++)
    if (alive->items[i]->last_use >= task) alive->items[kept++] = alive->items[i];
  alive->count = kept;
}

// The lowest offset that is clear of the others.
static uint64_t first_fit(const Tensors *others, uint32_t size, uint32_t start) {
  Tensor candidate = {.size = size, .offset = start};
  for (size_t i = 0; i < others->count;) {
    const Tensor *other = others->items[i++];
    if (!overlap(other, &candidate)) continue;
    uint64_t after = round_up_64((uint64_t)other->offset + other->size, TENSOR_ALIGNMENT);
    if (after > UINT32_MAX) return after;
    candidate.offset = (uint32_t)after;
    i = 0;
  }
  return candidate.offset;
}

static uint64_t place_tensors(Program *program, uint32_t start) {
  Arena arena = {0};
  Tensors alive = {0};
  uint64_t end = start;
  for (size_t i = 0; i < program->tensors.count; i++) {
    Tensor *tensor = program->tensors.items[i];
    drop_dead(&alive, tensor->first_use);
    uint64_t offset = first_fit(&alive, tensor->size, start);
    tensor->offset = (uint32_t)offset;
    if (offset + tensor->size > end) end = offset + tensor->size;
    PUSH(&arena, alive, tensor);
  }
  arena_free(&arena);
  return end;
}

uint64_t plan_memory(Program *program, uint32_t start) {
  for (size_t i = 0; i < program->tasks.count; i++) {
    note_uses(&program->tasks.items[i].reads, i);
    note_uses(&program->tasks.items[i].writes, i);
  }
  uint64_t end = place_tensors(program, start);
  for (size_t i = 0; i < program->tasks.count; i++) {
    Task *task = &program->tasks.items[i];
    task->spec.input = task->input ? task->input->offset : 0;
    task->spec.output = task->output ? task->output->offset : 0;
    task->spec.experts.table = task->expert_groups ? task->expert_groups->offset : 0;
  }
  return end;
}

void plan_position_limit(Program *program, double most_flops, uint32_t context) {
  double steepest = 0;
  for (size_t i = 0; i < program->tasks.count; i++)
    if (program->tasks.items[i].cost.flops_per_position > steepest)
      steepest = program->tasks.items[i].cost.flops_per_position;
  if (steepest * context > most_flops) program->position_limit = (uint32_t)(most_flops / steepest);
}

void plan_submissions(Program *program, double most_flops, uint32_t context) {
  double flops = 0;
  for (size_t i = 0; i < program->tasks.count; i++) {
    Task *task = &program->tasks.items[i];
    double own = task->cost.flops + task->cost.flops_per_position * context;
    task->submit = flops > 0 && flops + own > most_flops;
    flops = task->submit ? own : flops + own;
  }
}
