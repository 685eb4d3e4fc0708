// A variant's programs, and what each is made of.
#include "compiler/backend/lowering.h"
#include "compiler/backend/peaks.h"
#include "compiler/kernels/attention.h"

enum { LADDER_STEP = 4 };

static Lowering begin(Variant *variant, const char *name, PackRole role, uint32_t rows) {
  return (Lowering){variant,
                    &variant->main,
                    {name, role, rows},
                    rows,
                    role == PACK_ROLE_DRAFTER_PREFILL || role == PACK_ROLE_DRAFTER_VERIFY};
}

static void end(Lowering *lowering) {
  PUSH(&lowering->variant->arena, lowering->variant->programs, lowering->program);
}

static size_t stage_count(const Variant *variant) { return variant->main.model->plan.stages.count; }

static void end_with_sampling(Lowering *lowering, SamplerMode mode) {
  lower_sampling(lowering, mode);
  end(lowering);
}

static void add_resident_decode(Variant *variant) {
  Lowering lowering = begin(variant, "decode_resident", PACK_ROLE_DECODE, 1);
  if (lower_with_resident(&lowering, stage_count(variant))) end_with_sampling(&lowering, SAMPLE_NEXT);
}

static void add_round(Variant *variant, const char *name, PackRole role, uint32_t rows,
                      uint32_t position_limit) {
  Lowering lowering = begin(variant, name, role, rows);
  lowering.program.position_limit = position_limit;
  if (role == PACK_ROLE_PICK) lower_last_row(&lowering);
  lower_stages(&lowering, role == PACK_ROLE_PICK ? variant->main.model->tail : 0, stage_count(variant));
  if (lowering.feeds_drafter) lower_drafter_context(&lowering);
  end_with_sampling(&lowering, rows > 1 ? SAMPLE_EVERY_ROW : SAMPLE_NEXT);
}

// The positions under which every attention is quicker in one dispatch.
static uint32_t short_limit(const Variant *variant) {
  uint32_t limit = UINT32_MAX;
  for (const Stage *stage = variant->main.model->plan.stages.items;
       stage < variant->main.model->plan.stages.items + stage_count(variant); stage++) {
    if (!stage->core || stage->core->kind != OP_ATTENTION) continue;
    KernelSpec spec = core_spec(&variant->main, stage, 1);
    limit = smaller(limit, attention_short_limit(&spec));
  }
  return limit == UINT32_MAX ? 0 : limit;
}

// A prefill stops short of the tail, but for a prologue there that makes a tap.
static void lower_prefill(Lowering *lowering) {
  const Model *model = lowering->part->model;
  lower_stages(lowering, 0, model->tail);
  if (!lowering->feeds_drafter) return;
  const DraftConfig *draft = lowering->variant->drafter.model->draft;
  if (model->plan.layer_outputs.items[draft->taps[draft->tap_count - 1]].stage == model->tail)
    lower_prologue(lowering, model->tail);
  lower_drafter_context(lowering);
}

static void add_self_test(Variant *variant) {
  Lowering lowering = begin(variant, "self_test", PACK_ROLE_SELF_TEST, 1);
  lower_self_test(&lowering);
  end(&lowering);
}

static void add_score(Variant *variant) {
  Lowering lowering = begin(variant, "score8", PACK_ROLE_SCORE, MATVEC_ROWS);
  lower_stages(&lowering, 0, stage_count(variant));
  if (variant->env.target->overlap) add_task(&lowering, "report", score_report_kernel, NULL, NULL, NULL);
  end(&lowering);
}

static void add_prefills(Variant *variant, const char *name, PackRole role) {
  uint32_t most = variant_most_rows(variant);
  for (uint32_t rows = MATVEC_ROWS;; rows = smaller(rows * LADDER_STEP, most)) {
    Lowering lowering = begin(variant, arena_format(&variant->arena, "%s%u", name, rows), role, rows);
    lower_prefill(&lowering);
    if (rows > MATVEC_ROWS)
      plan_position_limit(&lowering.program, variant->env.target->submit_gflop * 1e9,
                          variant->env.max_context);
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

// A chunk of a prompt hardly notices a few more submissions, but a round would.
static uint32_t planned_depth(const Variant *variant, const Program *program) {
  if (program->rows <= MATVEC_ROWS) return variant->env.context;
  return program->position_limit ? larger(program->position_limit, variant->env.context)
                                 : variant->env.max_context;
}

static void add_generation_programs(Variant *variant) {
  if (variant->env.target->resident_groups) add_resident_decode(variant);
  if (short_limit(variant)) add_round(variant, "decode_short", PACK_ROLE_DECODE, 1, short_limit(variant));
  add_round(variant, "decode", PACK_ROLE_DECODE, 1, 0);
  add_round(variant, "pick", PACK_ROLE_PICK, 1, 0);
  add_score(variant);
  add_prefills(variant, "prefill", PACK_ROLE_PREFILL);
  add_round(variant, "verify8", PACK_ROLE_VERIFY, MATVEC_ROWS, 0);
  if (variant->drafter.model) add_drafter_programs(variant);
}

// Queries are short, and documents come in full passes, so few sizes will do.
static void add_embedding_programs(Variant *variant) {
  enum { LEAST_ROWS = 128 };
  uint32_t most = variant_most_rows(variant);
  for (uint32_t rows = smaller(LEAST_ROWS, most);; rows = smaller(rows * LADDER_STEP, most)) {
    Lowering lowering = begin(variant, arena_format(&variant->arena, "embed%u", rows), PACK_ROLE_EMBED, rows);
    lower_stages(&lowering, 0, stage_count(variant));
    end(&lowering);
    if (rows == most) return;
  }
}

bool variant_plan_programs(Variant *variant, Error *error) {
  const Target *target = variant->env.target;
  add_self_test(variant);
  (variant->main.model->config->embedder ? add_embedding_programs : add_generation_programs)(variant);
  add_peak_programs(variant);

  PackBuffer *work = &variant->buffers.items[BUFFER_WORK];
  for (size_t i = 0; i < variant->programs.count; i++) {
    Program *program = &variant->programs.items[i];
    uint64_t end = round_up_64(plan_memory(program, variant->fixed_size), TENSOR_ALIGNMENT);
    if (end > work->size) work->size = end;
    plan_submissions(program, target->submit_gflop * 1e9, planned_depth(variant, program));
  }
  if (!variant_check_binding(variant, "the activations at this prefill_chunk_size", work->size, error))
    return false;
  if (!variant->main.model->config->embedder) variant_plan_batches(variant);
  return true;
}
