#include "compiler/kernels/draft.h"

#include "compiler/kernels/projection.h"
#include "compiler/kernels/sampler.h"
#include "runtime/embedded/core/pack_variant.h"

enum { THREADS = 128 };

Launch tap_kernel(Arena *arena, const KernelSpec *spec) {
  const KernelEnv *env = spec->env;
  uint32_t pairs = env->model->hidden_size / 2, groups = divide_up(pairs, THREADS);
  kir_begin(arena, THREADS);
  Value row = built_in(KIR_GROUP_Y, 0),
        pair = mad(built_in(KIR_GROUP_X, groups), THREADS, built_in(KIR_THREAD, THREADS));
  return_if(either(ge(row, control_word(CONTROL_ROWS)), ge(pair, pairs)));
  Value values =
      load(work_array(KIR_READ_ONLY, F32X2, env->residual), mad(row, env->hidden_stride / 2, pair));
  uint32_t tiles = divide_up(env->draft->tap_count * env->model->hidden_size, TILE_COLUMNS);
  store(work_array(KIR_READ_WRITE, U32, spec->output),
        operand_word_index(tiles, row, mad(parameter(PARAMETER_PLANE), pairs, pair)),
        pack_halves(max(min(mul(values, 1 / TAP_SCALE), 65504.0), -65504.0)));
  return (Launch){kir_end(), {groups, spec->rows, 1}};
}

static Value room_in_context(void) {
  return sub(load(control_words(), (uint32_t)CONTROL_CONTEXT),
             load(control_words(), (uint32_t)CONTROL_POSITION));
}

Launch draft_block_kernel(Arena *arena, const KernelSpec *spec) {
  const DraftConfig *draft = spec->env->draft;
  kir_begin(arena, THREADS);
  KIR_IF (eq(built_in(KIR_THREAD, THREADS), 0)) {
    store(control_words(), (uint32_t)CONTROL_ROWS, min(room_in_context(), draft->block_size));
    for (uint32_t row = 1; row < draft->block_size; row++)
      store(work_array(KIR_READ_WRITE, U32, spec->env->tokens), row, draft->mask_token);
  }
  return (Launch){kir_end(), {1, 1, 1}};
}

// The stage's constants are the last norm's gains, the confidence head's weights, and its bias.
static Array constants_from(uint32_t first) {
  return advance(buffer_array(BINDING_CONSTANTS, KIR_READ_ONLY, F32, 0),
                 mad(parameter(PARAMETER_NORM), 4, first));
}

// Writes the token's row of the table as an operand. Returns this invocation's share of its confidence.
static Value look_up(const KernelSpec *spec, Value thread, Value token) {
  const KernelEnv *env = spec->env;
  Projection table = projection_of(spec);
  Array weights = constants_from(env->hidden_stride + env->model->hidden_size);
  Variable share = variable(0.0);
  KIR_FOR (index, thread, spec->matrix.tiles * TILE_COLUMNS / UNIT_COLUMNS, THREADS) {
    Value quads[4];
    projection_load_row(&table, quot(token, STRIP_ROWS), token, index, env->draft->markov_rank, quads);
    for (uint32_t run = 0; run < 2; run++)
      store(work_array(KIR_READ_WRITE, U32X4, spec->output),
            operand_index(spec->matrix.tiles, value_of(0), mad(index, 2, run)),
            pack_run(quads[2 * run], quads[2 * run + 1]));
    for (uint32_t i = 0; draft_cuts_off(env->draft) && i < UNIT_COLUMNS; i++) {
      Value weight = load(weights, min(mad(index, UNIT_COLUMNS, i), env->draft->markov_rank - 1));
      set(share, mad(part(quads[i / 4], i % 4), weight, share));
    }
  }
  return value_of(share);
}

static Value confidence(const KernelEnv *env, Value thread, Value row, Value markov_share) {
  uint32_t hidden = env->model->hidden_size;
  Array state = advance(work_array(KIR_READ_ONLY, F32, env->residual), mul(row, env->hidden_stride));
  Array gains = constants_from(0), weights = constants_from(env->hidden_stride);
  Variable squares = variable(0.0);
  Variable products = variable(0.0);
  KIR_FOR (column, thread, hidden, THREADS) {
    Value x = load(state, column);
    set(squares, mad(x, x, squares));
    set(products, mad(mul(x, load(gains, column)), load(weights, column), products));
  }
  Value scale = inverse_rms(env, group_reduce(env->target, THREADS, KIR_ADD, value_of(squares)));
  Value logit = add(group_reduce(env->target, THREADS, KIR_ADD, mad(products, scale, markov_share)),
                    load(weights, hidden + env->draft->markov_rank));
  return quot(1.0, add(exp2_of(min(mul(logit, -LOG2_E), 100.0)), 1.0));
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
  Value thread = thread_index(env->target, THREADS), number = parameter(PARAMETER_PLANE);
  Value best =
      best_candidate(env, THREADS, candidates_at(env, KIR_READ_ONLY, spec->input, value_of(0))).token;
  Value token = choose(eq(number, 0), load(work_array(KIR_READ_WRITE, U32, env->tokens), 0),
                       min(best, env->model->vocab_size - 1));
  Value share = look_up(spec, thread, token), is_sure = truth(true);
  if (draft_cuts_off(env->draft))
    is_sure = ge(confidence(env, thread, number, share), env->draft->confidence_threshold);
  KIR_IF (eq(thread, 0)) report_draft(env, number, token, is_sure);
  return (Launch){kir_end(), {1, 1, 1}};
}
