#include "compiler/kernels/gemm.h"

StagedGemm staged_gemm_begin(Arena *arena, const KernelSpec *spec, uint32_t least_rows,
                             uint32_t least_tokens) {
  const Target *target = spec->env->target;
  StagedGemm gemm = {.threads = target->gemm_threads,
                     .rows = larger(target->gemm_rows, least_rows),
                     .tokens = larger(target->gemm_tokens, least_tokens)};
  // Large tiles reuse more, but there have to be enough of them to fill the device.
  for (;;) {
    gemm.groups[0] = divide_up(spec->rows, gemm.tokens);
    gemm.groups[1] = divide_up(spec->matrix.strips * STRIP_ROWS, gemm.rows);
    bool too_few = gemm.groups[0] * gemm.groups[1] < target->gemm_groups;
    if (gemm.tokens > least_tokens &&
        (gemm.tokens / 2 >= spec->rows || (too_few && gemm.tokens >= gemm.rows)))
      gemm.tokens /= 2;
    else if (gemm.rows > least_rows && too_few)
      gemm.rows /= 2;
    else
      break;
  }
  kir_begin(arena, gemm.threads);
  gemm.projection = projection_of(spec);
  gemm.thread = thread_index(target, gemm.threads);
  gemm.first_token = mul(built_in(KIR_GROUP_X, 0), gemm.tokens);
  gemm.first_row = mul(built_in(KIR_GROUP_Y, gemm.groups[1]), gemm.rows);
  return_if(ge(gemm.first_token, gemm.projection.step.rows));
  return gemm;
}

// A step has one unit for each of the tile's rows: two halves for each pair.
static Unit fetch_unit(const StagedGemm *gemm, Value step, uint32_t turn) {
  Value index = rem(add(gemm->thread, turn * gemm->threads), gemm->rows);
  Value unit = mad(quot(rem(index, STRIP_ROWS), 2), 4, mad(rem(step, 2), 2, rem(index, 2)));
  return projection_load(&gemm->projection, quot(add(gemm->first_row, index), STRIP_ROWS), quot(step, 2),
                         unit);
}

static Value fetch_run(const StagedGemm *gemm, Value step, uint32_t turn) {
  Value index = rem(add(gemm->thread, turn * gemm->threads), gemm->tokens * STEP_RUNS);
  Value token = add(gemm->first_token, quot(index, STEP_RUNS)),
        run = mad(step, STEP_RUNS, rem(index, STEP_RUNS));
  return load(work_array(KIR_READ_ONLY, U32X4, gemm->projection.input),
              operand_index(gemm->projection.matrix.tiles, token, run));
}

void staged_gemm_run(const StagedGemm *gemm, const StagedArithmetic *arithmetic) {
  uint32_t steps = gemm->projection.matrix.tiles * (TILE_COLUMNS / STEP_COLUMNS);
  uint32_t unit_turns = divide_up(gemm->rows, gemm->threads);
  uint32_t run_turns = divide_up(gemm->tokens * STEP_RUNS, gemm->threads);
  UnitVariable *units = NEW(kir_arena(), UnitVariable, unit_turns);
  Variable *runs = VARIABLES(run_turns);
  for (uint32_t i = 0; i < unit_turns; i++) units[i] = unit_variable(fetch_unit(gemm, value_of(0), i));
  for (uint32_t i = 0; i < run_turns; i++) runs[i] = variable(fetch_run(gemm, value_of(0), i));

  KIR_FOR (step, 0, steps, 1) {
    for (uint32_t i = 0; i < unit_turns; i++) {
      Value index = add(gemm->thread, i * gemm->threads);
      Unit unit = unit_current(&units[i]);
      KIR_IF (lt(index, gemm->rows)) arithmetic->stage_unit(gemm, bit_and(index, ~1U), rem(index, 2), &unit);
    }
    for (uint32_t i = 0; i < run_turns; i++) {
      Value index = add(gemm->thread, i * gemm->threads);
      KIR_IF (lt(index, gemm->tokens * STEP_RUNS)) {
        arithmetic->stage_run(gemm, quot(index, STEP_RUNS), rem(index, STEP_RUNS), value_of(runs[i]));
      }
    }
    Value next = min(add(step, 1), steps - 1);
    for (uint32_t i = 0; i < unit_turns; i++) unit_set(&units[i], fetch_unit(gemm, next, i));
    for (uint32_t i = 0; i < run_turns; i++) set(runs[i], fetch_run(gemm, next, i));
    barrier();
    arithmetic->multiply(gemm);
    barrier();
  }
}
