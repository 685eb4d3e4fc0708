#include "compiler/kernels/draft.h"

#include "compiler/kernels/activation.h"
#include "compiler/kernels/rows.h"
#include "compiler/kernels/sampler.h"
#include "runtime/embedded/core/pack_variant.h"

enum { THREADS = 128 };

Launch tap_kernel(Arena *arena, const KernelSpec *spec) {
  const KernelEnv *env = spec->env;
  uint32_t pairs = env->activations[spec->activation].layout.width / 2, groups = divide_up(pairs, THREADS);
  kir_begin(arena, THREADS);
  Value token = built_in(KIR_GROUP_Y, 0),
        pair = mad(built_in(KIR_GROUP_X, groups), THREADS, built_in(KIR_THREAD, THREADS));
  return_if(either(ge(token, control_word(CONTROL_ROWS)), ge(pair, pairs)));
  Value values = activation_load(env, spec->activation, KIR_READ_ONLY, 2, token, mul(pair, 2));
  uint32_t tiles = divide_up(env->draft->tap_count * 2 * pairs, TILE_COLUMNS);
  store(work_array(KIR_READ_WRITE, U32, spec->output),
        operand_word_index(tiles, token, mad(parameter(PARAMETER_NUMBER), pairs, pair)),
        pack_halves(max(min(mul(values, 1 / env->draft->tap_scale), 65504.0), -65504.0)));
  return (Launch){kir_end(), {groups, spec->rows, 1}};
}

static Value room_in_context(void) {
  return sub(load(control_words(), (uint32_t)CONTROL_CONTEXT),
             load(control_words(), (uint32_t)CONTROL_POSITION));
}

Launch draft_block_kernel(Arena *arena, const KernelSpec *spec) {
  const DraftShape *draft = spec->env->draft;
  kir_begin(arena, THREADS);
  KIR_IF (eq(built_in(KIR_THREAD, THREADS), 0)) {
    store(control_words(), (uint32_t)CONTROL_ROWS, min(room_in_context(), draft->block_size));
    for (uint32_t row = 1; row < draft->block_size; row++)
      store(work_array(KIR_READ_WRITE, U32, spec->env->tokens), row, draft->mask_token);
  }
  return (Launch){kir_end(), {1, 1, 1}};
}

// Returns this invocation's part of the Markov head's share of the confidence.
static Value look_up(const KernelSpec *spec, Value thread, Value token) {
  const KernelEnv *env = spec->env;
  Projection table = projection_of(spec);
  Variable share = variable(filled(F32X4, 0));
  KIR_FOR (unit, thread, spec->matrix.tiles * TILE_COLUMNS / UNIT_COLUMNS, THREADS) {
    gather_unit(&table, value_of(0), token, unit);
    for (uint32_t i = 0; env->draft->confidence_threshold && i < UNIT_COLUMNS; i += 4)
      set(share, add(share, activation_load(env, env->draft->markov_share, KIR_READ_WRITE, 4, value_of(0),
                                            mad(unit, UNIT_COLUMNS, i))));
  }
  return sum_of_parts(value_of(share));
}

static Value confidence(const KernelEnv *env, Value row, Value markov_share) {
  Value block_share = activation_load(env, env->draft->block_share, KIR_READ_ONLY, 4, row, value_of(0));
  Value sum = group_reduce(env->target, THREADS, KIR_ADD, markov_share);
  return sigmoid_of(add(sum, part(block_share, 0)));
}

static void report_draft(const KernelEnv *env, Value number, Value token, Value is_sure) {
  Array control = control_words(), report = buffer_array(BINDING_REPORT, KIR_READ_WRITE, U32, REPORT_BYTES);
  Array slot = advance(report, mul(rem(load(control, (uint32_t)CONTROL_ROUND), REPORT_SLOTS), MATVEC_ROWS));
  Value most = choose(eq(load(control, (uint32_t)CONTROL_FAULT), (uint32_t)PACK_ROUND_OK),
                      min(room_in_context(), env->draft->block_size + 1), 1);
  Value rows = choose(eq(number, 0), most, load(control, (uint32_t)CONTROL_ROWS));
  rows = choose(is_sure, rows, min(rows, add(number, 1)));
  KIR_IF (gt(number, 0)) {
    store(work_array(KIR_READ_WRITE, U32, env->tokens), number, token);
    store(slot, number, token);
  }
  store(slot, 0, sub(rows, 1));
  store(control, (uint32_t)CONTROL_ROWS, rows);
}

Launch draft_choice_kernel(Arena *arena, const KernelSpec *spec) {
  const KernelEnv *env = spec->env;
  kir_begin(arena, THREADS);
  Value thread = thread_index(env->target, THREADS), number = parameter(PARAMETER_NUMBER);
  Value best =
      best_candidate(env, THREADS, candidates_at(env, KIR_READ_ONLY, spec->input, value_of(0))).token;
  Value token = choose(eq(number, 0), load(work_array(KIR_READ_WRITE, U32, env->tokens), 0),
                       min(best, env->vocabulary - 1));
  Value share = look_up(spec, thread, token), is_sure = truth(true);
  if (env->draft->confidence_threshold)
    is_sure = ge(confidence(env, number, share), env->draft->confidence_threshold);
  KIR_IF (eq(thread, 0)) report_draft(env, number, token, is_sure);
  return (Launch){kir_end(), {1, 1, 1}};
}
