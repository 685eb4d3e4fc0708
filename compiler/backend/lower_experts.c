// The dispatches of a mixture of experts; see kernels/experts.h.
#include "compiler/backend/lowering.h"
#include "compiler/kernels/experts.h"

void lower_route(Lowering *lowering, const Stage *stage) {
  Task *task = add_task(lowering, stage->epilogue.name, route_kernel, stage,
                        &lowering->part->activations[stage->input], NULL);
  task->spec.experts = (ExpertShape){stage->core->routing, stage->output};
  task->spec.activation = stage->choices;
  task->cost.bytes = 8.0 * lowering->rows * stage->core->routing.experts;
  task_use_stage(lowering, task, stage, false);
}

static ExpertShape expert_shape(const Lowering *lowering, const Stage *stage) {
  ExpertShape shape = {*op_routing(stage->core), stage->choices};
  plan_groups(lowering->variant->env.target, lowering->rows, &shape);
  return shape;
}

void lower_grouping(Lowering *lowering, const Stage *stage) {
  ExpertShape shape = expert_shape(lowering, stage);
  if (shape.capacity == 1 || lowering->grouped == stage->core->inputs[1]) return;
  lowering->grouped = stage->core->inputs[1];
  lowering->expert_groups = new_tensor(lowering, "groups", group_table_bytes(&shape));
  Task *task = add_task(lowering, "group", grouping_kernel, stage, &lowering->part->activations[shape.route],
                        lowering->expert_groups);
  task->spec.experts = shape;
  task->expert_groups = lowering->expert_groups;
  task->cost.bytes = 8.0 * lowering->rows * shape.routing.chosen * shape.routing.experts;
}

// The cost is that of choices which are spread evenly.
void task_use_experts(const Lowering *lowering, Task *task, const Stage *stage, const Shard *shard) {
  ExpertShape shape = expert_shape(lowering, stage);
  uint32_t strips = matrix_own_strips(stage->matrix), experts = shape.routing.experts;
  shape.has_own_inputs = stage->core->inputs[0]->width > stage->core->weight->columns;
  task->spec.experts = shape;
  task->spec.rows = shape.capacity;
  task->spec.matrix.first_strip = 0;
  task->spec.matrix.strips = strips;
  task->parameters[PARAMETER_FIRST_EXPERT] = shard->first_strip / strips;
  task->parameters[PARAMETER_EXPERT_COUNT] = shard->strips / strips;
  task->expert_groups = shape.capacity > 1 ? lowering->expert_groups : NULL;
  task_use(lowering, task, task->expert_groups, false);
  task->cost.bytes *= (double)smaller(lowering->rows * shape.routing.chosen, experts) / experts;
  task->cost.flops *= (double)shape.routing.chosen / experts;
}
