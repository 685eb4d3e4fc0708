// What the attention kernels share: the choice between them, their tasks, and where their data lives.
#include "compiler/kernels/attention.h"

#include "compiler/kernels/solo.h"

enum { MOST_SPLITS = 64, FRAGMENT_SPLIT_ROWS = 8 };

static uint32_t group_size(const KernelEnv *env) { return env->model->heads / env->model->kv_heads; }

static AttentionPlan scalar_plan(const KernelEnv *env, uint32_t rows, uint32_t threads) {
  uint32_t teams = threads / 32, stride = env->head_stride;
  AttentionPlan plan = {attention_scalar_kernel, threads, .block = 32};
  plan.tile_rows = round_up(smaller(rows * group_size(env), 2 * teams), teams);
  while (plan.block * (stride * 2 + 8) + plan.tile_rows * (stride + plan.block) * 4 >
         env->target->shared_kib * 1024) {
    if (plan.block == 4 && plan.tile_rows > teams)
      plan.tile_rows -= teams;
    else if (plan.block > 4)
      plan.block /= 2;
    else
      break;
  }
  return plan;
}

static AttentionPlan fragment_split_plan(uint32_t threads, uint32_t block) {
  return (AttentionPlan){attention_split_kernel, threads, FRAGMENT_SPLIT_ROWS,
                         larger(block, threads / 32 * 8)};
}

static AttentionPlan prefill_plan(const KernelEnv *env) {
  const Target *target = env->target;
  // Fragments stage keys and values together. Matrices stage one at a time, but also their scores.
  uint32_t block = target->flash_block,
           most_elements = target->shared_kib * 1024 / (uses_fragments(target) ? 4 : 8);
  while (block > 16 && block * env->head_stride > most_elements) block /= 2;
  if (uses_fragments(target))
    return (AttentionPlan){attention_fragments_kernel, target->flash_rows * 2, target->flash_rows, block};
  if (target->arithmetic == ARITHMETIC_SCALAR) return attention_tiled_plan(env);
  uint32_t threads = target->flash_rows / target->matrix_m * target->subgroup_size;
  return (AttentionPlan){attention_matrices_kernel, threads, target->flash_rows, block};
}

// Splits the context until there are about `groups` tasks.
static AttentionPlan with_tasks(AttentionPlan plan, const KernelEnv *env, uint32_t rows, uint32_t groups) {
  plan.row_tiles = divide_up(rows * group_size(env), plan.tile_rows);
  uint32_t wanted = groups / (plan.row_tiles * env->model->kv_heads);
  plan.splits = larger(smaller(smaller(wanted, MOST_SPLITS), divide_up(env->context, plan.block)), 1);
  return plan;
}

AttentionPlan attention_plan(const KernelEnv *env, uint32_t rows) {
  const Target *target = env->target;
  if (target->solo_rows) {
    AttentionPlan solo = with_tasks(solo_attention_plan(env), env, rows, 0);
    solo.splits = solo_attention_splits(env);
    return solo;
  }
  if (rows > ATTENTION_SPLIT_ROWS) return with_tasks(prefill_plan(env), env, rows, 0);
  uint32_t threads = target->attention_threads;
  AttentionPlan plan = uses_fragments(target) ? fragment_split_plan(threads, target->attention_block)
                                              : scalar_plan(env, rows, threads);
  return with_tasks(plan, env, rows, target->attention_groups * (rows > 1 ? 2 : 1));
}

AttentionPlan attention_plan_resident(const KernelEnv *env) {
  return with_tasks(fragment_split_plan(env->target->resident_threads, env->target->resident_block), env, 1,
                    env->target->resident_groups);
}

// The padding keeps each head's pairs aligned to the memory system's sectors.
static uint32_t partial_stride(const KernelEnv *env) { return env->head_stride / 2 + 8; }

uint32_t attention_partial_pairs(const KernelEnv *env, const AttentionPlan *plan, uint32_t rows) {
  return plan->splits * rows * env->model->heads * partial_stride(env);
}

Value attention_partial_index(const Attention *attention, Value split, Value token, Value head, Value pair) {
  Value row = mad(mad(split, attention->rows, token), attention->env->model->heads, head);
  return mad(row, partial_stride(attention->env), pair);
}

Attention attention_of(const KernelSpec *spec, AttentionPlan plan) {
  return (Attention){spec->env,   plan,        spec->rows, step_load(spec->rows), parameter(PARAMETER_PLANE),
                     spec->input, spec->output};
}

static Value rounded_up_quotient(Value value, Value divisor) {
  return quot(add(value, sub(divisor, 1)), divisor);
}

static Value live_length(const Attention *attention) {
  return add(attention->step.position, attention->step.rows);
}

static Value positions_per_split(const Attention *attention) {
  const AttentionPlan *plan = &attention->plan;
  return mul(rounded_up_quotient(live_length(attention), value_of(plan->block * plan->splits)), plan->block);
}

Value attention_live_splits(const Attention *attention) {
  return rounded_up_quotient(live_length(attention), positions_per_split(attention));
}

// Later rows see more positions, so their tiles go first.
AttentionTask attention_task(const Attention *attention, Value kv_head, Value row_tile, Value split) {
  uint32_t tile_rows = attention->plan.tile_rows;
  Value tiles =
      rounded_up_quotient(mul(attention->step.rows, group_size(attention->env)), value_of(tile_rows));
  AttentionTask task = {lt(row_tile, tiles), kv_head, mul(sub(sub(tiles, 1), row_tile), tile_rows), split};
  if (attention->plan.splits == 1) {
    task.first = value_of(0);
    task.end = add(query_row(attention, &task, value_of(tile_rows - 1)).position, 1);
    task.active = both(task.active, lt(split, 1));
    return task;
  }
  Value share = positions_per_split(attention);
  task.first = mul(split, share);
  task.end = min(add(task.first, share), live_length(attention));
  task.active = both(task.active, lt(task.first, task.end));
  return task;
}

AttentionTask attention_group_task(const Attention *attention) {
  return attention_task(attention, built_in(KIR_GROUP_X, attention->env->model->kv_heads),
                        built_in(KIR_GROUP_Y, 0), built_in(KIR_GROUP_Z, attention->plan.splits));
}

Launch attention_launch(const Attention *attention) {
  return (Launch){kir_end(),
                  {attention->env->model->kv_heads, attention->plan.row_tiles, attention->plan.splits}};
}

QueryRow query_row(const Attention *attention, const AttentionTask *task, Value row_in_tile) {
  uint32_t group = group_size(attention->env);
  Value rows = mul(attention->step.rows, group), index = add(task->first_row, row_in_tile);
  Value clamped = min(index, sub(rows, 1)), token = quot(clamped, group);
  return (QueryRow){
      lt(index, rows), token, mad(task->kv_head, group, rem(clamped, group)),
      add(attention->step.position, attention->env->sees_whole_block ? sub(attention->step.rows, 1) : token)};
}

static uint32_t head_elements(const Attention *attention, KirType element) {
  return attention->env->head_stride * 2 / kir_type_size(element);
}

Array query_array(const Attention *attention, KirType element, const QueryRow *row) {
  Value head = mad(row->token, attention->env->model->heads, row->head);
  return advance(work_array(KIR_READ_ONLY, element, attention->queries),
                 mul(head, head_elements(attention, element)));
}

Array key_array(const Attention *attention, const AttentionTask *task, KirType element, Value position) {
  KirAccess access = attention->inbox ? KIR_READ_WRITE : KIR_READ_ONLY;
  if (!attention->inbox) position = min(position, sub(task->end, 1));
  Array row =
      cache_row(attention->env, access, element, attention->step, attention->plane, value_of(position));
  return advance(row, mul(task->kv_head, head_elements(attention, element)));
}

Array value_array(const Attention *attention, const AttentionTask *task, KirType element, Value position) {
  return advance(key_array(attention, task, element, position),
                 attention->env->model->kv_heads * head_elements(attention, element));
}

// Heads lose their padding here, because the next matrix's groups of columns are those of the checkpoint.
void attention_store_final(const Attention *attention, Value token, Value head, Value pair, Value values) {
  const ModelConfig *model = attention->env->model;
  Value index = mad(head, model->head_dim / 2, pair);
  KIR_IF (lt(pair, model->head_dim / 2)) {
    uint32_t tiles = divide_up(model->heads * model->head_dim, TILE_COLUMNS);
    Array attended = work_array(KIR_READ_WRITE, U32, attention->env->attended);
    if (attention->outbox)
      mailbox_send(attention->outbox, index, values);
    else
      store(attended, operand_word_index(tiles, token, index), pack_halves(values));
  }
}

static void store_partial(const Attention *attention, Value index, Value values) {
  if (attention->partials_box)
    mailbox_send(attention->partials_box, index, values);
  else
    store(work_array(KIR_READ_WRITE, F32X2, attention->partials), index, values);
}

// The resident kernel leaves out its merge stage for as long as one block holds the whole context.
Value attention_is_merged(const Attention *attention) {
  Value split = truth(attention->plan.splits > 1);
  return attention->outbox ? both(split, gt(live_length(attention), attention->plan.block)) : split;
}

void attention_store_quad(const Attention *attention, const AttentionTask *task, const QueryRow *row,
                          Value quad, Value sums, Value maximum, Value total) {
  Value pairs[2] = {vec2(part(sums, 0), part(sums, 1)), vec2(part(sums, 2), part(sums, 3))};
  Value merged = attention_is_merged(attention);
  KIR_IF (both(row->live, negation(merged))) {
    for (uint32_t i = 0; i < 2; i++)
      attention_store_final(attention, row->token, row->head, mad(quad, 2, i),
                            mul(pairs[i], quot(1.0, total)));
  }
  KIR_IF (both(row->live, merged)) {
    Value first = attention_partial_index(attention, task->split, row->token, row->head, value_of(0));
    for (uint32_t i = 0; i < 2; i++) store_partial(attention, add(first, mad(quad, 2, i)), pairs[i]);
    KIR_IF (eq(quad, 0))
      store_partial(attention, add(first, attention->env->head_stride / 2), vec2(maximum, total));
  }
}
