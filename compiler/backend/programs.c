// A variant's programs, and what each is made of.
#include "compiler/backend/lowering.h"
#include "compiler/backend/peaks.h"
#include "compiler/kernels/attention.h"
#include "compiler/kernels/self_test.h"

enum { LADDER_STEP = 4 };

static Lowering begin(Variant *variant, const char *name, PackRole role, uint32_t rows) {
  return (Lowering){variant, &variant->main, {name, role, rows}, rows};
}

static void end(Lowering *lowering) {
  Program *program = &lowering->program;
  // A drafter's tasks do not all depend on the one before, but they share its buffer.
  for (size_t i = 1; program->role >= PACK_ROLE_DRAFTER_PREFILL && i < program->tasks.count; i++)
    program->tasks.items[i].barrier = true;
  PUSH(&lowering->variant->arena, lowering->variant->programs, *program);
}

static const Stage *head_of(const Variant *variant) {
  return &variant->main.model->stages.items[variant->main.model->head];
}

static void lower_layers(Lowering *lowering) {
  bool feeds_drafter = lowering->program.role >= PACK_ROLE_DRAFTER_PREFILL;
  for (const Stage *stage = lowering->part->model->stages.items; stage < head_of(lowering->variant);
       stage++) {
    lower_stage(lowering, stage);
    if (feeds_drafter) lower_tap(lowering, stage);
  }
  if (feeds_drafter) lower_drafter_context(lowering);
}

static void end_with_sampling(Lowering *lowering, SamplerMode mode) {
  lower_stage(lowering, head_of(lowering->variant));
  Tensor *candidates = new_candidates(lowering, lowering->rows);
  lower_scores(lowering, mode, candidates);
  add_task(lowering, "pick", sampler_pick_kernel, NULL, candidates, NULL)->parameters[PARAMETER_MODE] = mode;
  if (mode == SAMPLE_EVERY_ROW)
    add_task(lowering, "accept", sampler_accept_kernel, NULL, NULL, NULL)->barrier = true;
  end(lowering);
}

static void add_resident_decode(Variant *variant) {
  Lowering lowering = begin(variant, "decode_resident", PACK_ROLE_DECODE, 1);
  bool any_resident = false;
  for (const Stage *stage = variant->main.model->stages.items; stage < head_of(variant);) {
    size_t covered = lower_resident_layers(&lowering, stage);
    if (!covered) lower_stage(&lowering, stage);
    any_resident |= covered > 0;
    stage += covered ? covered : 1;
  }
  if (any_resident) end_with_sampling(&lowering, SAMPLE_NEXT);
}

static void add_round(Variant *variant, const char *name, PackRole role, uint32_t rows,
                      uint32_t position_limit) {
  Lowering lowering = begin(variant, name, role, rows);
  lowering.program.position_limit = position_limit;
  if (role != PACK_ROLE_PICK) lower_layers(&lowering);
  end_with_sampling(&lowering, rows > 1 ? SAMPLE_EVERY_ROW : SAMPLE_NEXT);
}

static void add_self_test(Variant *variant) {
  Lowering lowering = begin(variant, "self_test", PACK_ROLE_SELF_TEST, 1);
  add_task(&lowering, "self_test", self_test_kernel, NULL, NULL, NULL);
  end(&lowering);
}

static void add_score(Variant *variant) {
  Lowering lowering = begin(variant, "score8", PACK_ROLE_SCORE, MATVEC_ROWS);
  lower_layers(&lowering);
  lower_stage(&lowering, head_of(variant));
  end(&lowering);
}

static void add_prefills(Variant *variant, const char *name, PackRole role) {
  uint32_t most = variant_most_rows(variant);
  for (uint32_t rows = MATVEC_ROWS;; rows = smaller(rows * LADDER_STEP, most)) {
    Lowering lowering = begin(variant, arena_format(&variant->arena, "%s%u", name, rows), role, rows);
    lower_layers(&lowering);
    if (rows > MATVEC_ROWS)
      plan_position_limit(&lowering.program, variant->env.target->submit_gflop * 1e9, variant->env.context);
    end(&lowering);
    if (rows == most) return;
  }
}

static void add_drafter_programs(Variant *variant) {
  Lowering lowering = begin(variant, "draft", PACK_ROLE_DRAFT, MATVEC_ROWS);
  lower_drafts(&lowering);
  end(&lowering);
  add_round(variant, "drafter_verify8", PACK_ROLE_DRAFTER_VERIFY, MATVEC_ROWS, 0);
  add_prefills(variant, "drafter_prefill", PACK_ROLE_DRAFTER_PREFILL);
}

bool variant_plan_programs(Variant *variant, Error *error) {
  const Target *target = variant->env.target;
  add_self_test(variant);
  if (target->resident_groups) add_resident_decode(variant);
  uint32_t short_limit = attention_short_limit(&variant->env);
  if (short_limit) add_round(variant, "decode_short", PACK_ROLE_DECODE, 1, short_limit);
  add_round(variant, "decode", PACK_ROLE_DECODE, 1, 0);
  add_round(variant, "pick", PACK_ROLE_PICK, 1, 0);
  add_score(variant);
  add_prefills(variant, "prefill", PACK_ROLE_PREFILL);
  add_round(variant, "verify8", PACK_ROLE_VERIFY, MATVEC_ROWS, 0);
  if (variant->drafter.model) add_drafter_programs(variant);
  add_peak_programs(variant);

  PackBuffer *work = &variant->buffers.items[BUFFER_WORK];
  for (size_t i = 0; i < variant->programs.count; i++) {
    Program *program = &variant->programs.items[i];
    uint64_t end = round_up_64(plan_memory(program, variant->fixed_size), TENSOR_ALIGNMENT);
    if (end > work->size) work->size = end;
    plan_barriers(program);
    plan_submissions(program, target->submit_gflop * 1e9, variant->env.context);
  }
  return variant_check_binding(variant, "the activations at this prefill_chunk_size", work->size, error);
}
