#include "compiler/backend/lowering.h"
#include "compiler/kernels/draft.h"
#include "models/dspark.h"

void lower_taps(Lowering *lowering, size_t stage, bool is_prologue) {
  if (!lowering->feeds_drafter) return;
  Placement *target = &lowering->variant->main, *drafter = &lowering->variant->drafter;
  const DraftConfig *draft = drafter->model->draft;
  for (uint32_t tap = 0; tap < draft->tap_count; tap++) {
    Result tapped = target->model->plan.layer_outputs.items[draft->taps[tap]];
    if (tapped.stage != stage || tapped.is_from_prologue != is_prologue) continue;
    Task *task = add_task(lowering, "tap", tap_kernel, NULL, &target->activations[tapped.activation],
                          &drafter->activations[drafter->model->plan.inputs.items->activation]);
    task->spec.activation = tapped.activation;
    task->parameters[PARAMETER_NUMBER] = tap;
    task->cost.bytes = 6.0 * lowering->rows * draft->model.hidden_size;
  }
}

void lower_drafter_context(Lowering *lowering) {
  lowering->feeds_drafter = false;
  lowering->part = &lowering->variant->drafter;
  lower_stages(lowering, 0, lowering->part->model->tail);
  lowering->part = &lowering->variant->main;
}

// The block's rows are computed together. Then each draft in turn biases the next row's logits.
void lower_drafts(Lowering *lowering) {
  Variant *variant = lowering->variant;
  Placement *part = lowering->part = &variant->drafter;
  const Plan *plan = &part->model->plan;
  const DraftConfig *draft = part->model->draft;
  const Result *outputs = plan->outputs.items;
  add_task(lowering, "block", draft_block_kernel, NULL, NULL, NULL);
  lower_stages(lowering, part->model->tail,
               outputs[draft_cuts_off(draft) ? DSPARK_BLOCK_CONFIDENCE : DSPARK_LOGITS].stage + 1);

  lowering->rows = 1;
  Tensor *candidates = new_candidates(lowering, 1);
  for (uint32_t row = 0;; row++) {
    Task *choice = lower_matrix(lowering, draft_choice_kernel,
                                &plan->stages.items[outputs[DSPARK_MARKOV_CONFIDENCE].stage]);
    task_use(lowering, choice, choice->input = candidates, false);
    task_use(lowering, choice, &part->activations[outputs[DSPARK_BLOCK_CONFIDENCE].activation], false);
    choice->parameters[PARAMETER_NUMBER] = row;
    if (row == draft->block_size) break;
    lower_stages(lowering, outputs[DSPARK_BIAS].stage, outputs[DSPARK_BIAS].stage + 1);
    lower_scores(lowering, SAMPLE_DRAFT, &part->activations[outputs[DSPARK_BIAS].activation], candidates)
        ->parameters[PARAMETER_NUMBER] = row;
  }
}
