// What the attention kernels share: the choice between them, their tasks, and where their data lives.
#include "compiler/kernels/attention.h"

#include "compiler/kernels/solo.h"
#include "compiler/kernels/texts.h"

enum { MOST_SPLITS = 64 };

static uint32_t group_size(const AttentionShape *shape) { return shape->heads / shape->kv_heads; }

// The tokens that attend over one cache.
static uint32_t tokens_together(const KernelSpec *spec) { return spec->env->row_table ? 1 : spec->rows; }

static AttentionPlan scalar_plan(const KernelSpec *spec, uint32_t threads) {
  uint32_t teams = threads / 32, stride = spec->attention.head_stride;
  AttentionPlan plan = {attention_scalar_kernel, threads, .block = 32};
  plan.tile_rows = round_up(smaller(tokens_together(spec) * group_size(&spec->attention), 2 * teams), teams);
  while (plan.block * (stride * 2 + 8) + plan.tile_rows * (stride + plan.block) * 4 >
         spec->env->target->shared_kib * 1024) {
    if (plan.block == 4 && plan.tile_rows > teams)
      plan.tile_rows -= teams;
    else if (plan.block > 4)
      plan.block /= 2;
    else
      break;
  }
  return plan;
}

// A block of the cache is held in registers, so `block` is for heads of up to 128.
static AttentionPlan fragment_split_plan(const KernelSpec *spec, uint32_t threads, uint32_t block) {
  for (uint32_t size = 128; size < spec->attention.head_stride; size *= 2) block /= 2;
  return (AttentionPlan){attention_split_kernel, threads, SPLIT_ROWS,
                         larger(larger(block, 16), threads / 32 * 8)};
}

static AttentionPlan prefill_plan(const KernelSpec *spec) {
  const Target *target = spec->env->target;
  // Fragments stage keys and values together. Matrices stage one at a time, but also their scores.
  uint32_t block = target->flash_block,
           most_elements = target->shared_kib * 1024 / (uses_fragments(target) ? 4 : 8);
  while (block > 16 && block * spec->attention.head_stride > most_elements) block /= 2;
  if (uses_fragments(target))
    return (AttentionPlan){attention_fragments_kernel, target->flash_rows * 2, target->flash_rows, block};
  if (target->arithmetic == ARITHMETIC_SCALAR) return attention_tiled_plan(spec);
  uint32_t threads = target->flash_rows / target->matrix_m * target->subgroup_size;
  return (AttentionPlan){attention_matrices_kernel, threads, target->flash_rows, block};
}

// Splits the context until there are about `groups` tasks.
static AttentionPlan with_tasks(AttentionPlan plan, const KernelSpec *spec, uint32_t groups) {
  const AttentionShape *shape = &spec->attention;
  plan.row_tiles = divide_up(tokens_together(spec) * group_size(shape), plan.tile_rows) *
                   (spec->rows / tokens_together(spec));
  uint32_t wanted = groups / (plan.row_tiles * shape->kv_heads);
  uint32_t longest =
      smaller(spec->env->context, shape->window ? shape->window + tokens_together(spec) - 1 : UINT32_MAX);
  plan.splits = larger(smaller(smaller(wanted, MOST_SPLITS), divide_up(longest, plan.block)), 1);
  return plan;
}

AttentionPlan attention_plan(const KernelSpec *spec) {
  const Target *target = spec->env->target;
  if (target->solo_rows) {
    AttentionPlan solo = with_tasks(solo_attention_plan(&spec->attention), spec, 0);
    solo.splits = solo_attention_splits(spec->env);
    return solo;
  }
  if (spec->rows > ATTENTION_SPLIT_ROWS) return with_tasks(prefill_plan(spec), spec, 0);
  uint32_t threads = target->attention_threads;
  AttentionPlan plan = uses_fragments(target) ? fragment_split_plan(spec, threads, target->attention_block)
                                              : scalar_plan(spec, threads);
  return with_tasks(plan, spec, target->attention_groups * (spec->rows > 1 ? 2 : 1));
}

AttentionPlan attention_plan_resident(const KernelSpec *spec) {
  const Target *target = spec->env->target;
  return with_tasks(fragment_split_plan(spec, target->resident_threads, target->resident_block), spec,
                    target->resident_groups);
}

// The padding keeps each head's pairs aligned to the memory system's sectors.
static uint32_t partial_stride(const AttentionShape *shape) { return shape->head_stride / 2 + 8; }

uint32_t attention_partial_pairs(const KernelSpec *spec, const AttentionPlan *plan) {
  return plan->splits * spec->rows * spec->attention.heads * partial_stride(&spec->attention);
}

Value attention_partial_index(const Attention *attention, Value split, Value token, Value head, Value pair) {
  uint32_t tokens = attention->rows, heads = attention->shape.heads,
           pairs = partial_stride(&attention->shape);
  return mad(calc((split * tokens + token) * heads + head, split, tokens, token, heads, head), pairs, pair);
}

void attention_choose_token(Attention *attention, Value token) {
  Step batch = step_load(attention->env, attention->rows);
  attention->step = step_alone(attention->env, batch, token);
  attention->token = token;
  attention->is_live = lt(token, batch.rows);
}

// In a batch, each token has so many of the plan's tiles.
static uint32_t tiles_per_token(const Attention *attention) {
  return attention->plan.row_tiles / attention->rows;
}

Attention attention_of(const KernelSpec *spec, AttentionPlan plan) {
  Attention attention = {spec->env,
                         spec->attention,
                         plan,
                         spec->rows,
                         step_load(spec->env, spec->rows),
                         {spec->state, parameter(PARAMETER_STATE)},
                         spec->input,
                         spec->output,
                         spec->output};
  if (spec->env->row_table)
    attention_choose_token(&attention, quot(built_in(KIR_GROUP_Y, 0), tiles_per_token(&attention)));
  return attention;
}

static Value rounded_up_quotient(Value value, Value divisor) {
  return quot(add(value, sub(divisor, 1)), divisor);
}

Value attention_first_seen(const Attention *attention, Value last) {
  if (attention->env->text_rows) return span_first(last);
  uint32_t window = attention->shape.window;
  return window ? sub(max(last, window - 1), window - 1) : value_of(0);
}

// The positions that any of the step's tokens sees.
static Value live_start(const Attention *attention) {
  return attention_first_seen(attention, attention->step.position);
}

static Value live_end(const Attention *attention) {
  return step_position(attention->step, attention->step.rows);
}

static Value live_length(const Attention *attention) {
  return sub(live_end(attention), live_start(attention));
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
      rounded_up_quotient(mul(attention->step.rows, group_size(&attention->shape)), value_of(tile_rows));
  AttentionTask task = {lt(row_tile, tiles), kv_head, mul(sub(sub(tiles, 1), row_tile), tile_rows), split};
  if (attention->is_live) task.active = both(task.active, attention->is_live);
  if (attention->plan.splits == 1) {
    task.first = attention_first_seen(attention, query_row(attention, &task, value_of(0)).position);
    Value last = query_row(attention, &task, value_of(tile_rows - 1)).position;
    task.end = add(attention->env->text_rows ? span_last(last) : last, 1);
    task.active = both(task.active, lt(split, 1));
    return task;
  }
  Value share = positions_per_split(attention);
  task.first = mad(split, share, live_start(attention));
  task.end = min(add(task.first, share), live_end(attention));
  task.active = both(task.active, lt(task.first, task.end));
  return task;
}

// Each multiprocessor gets one of the first workgroups, and then one of the next. The second lot goes in
// reverse, so that the longest tasks share theirs with the shortest.
static Value balanced_tile(const Attention *attention, Value tile) {
  const Target *target = attention->env->target;
  uint32_t lot = target->gemm_groups / 2 / attention->shape.kv_heads,
           end = smaller(2 * lot, attention->plan.row_tiles);
  if (!uses_fragments(target) || attention->rows <= ATTENTION_SPLIT_ROWS || end <= lot) return tile;
  return choose(both(ge(tile, lot), lt(tile, end)), sub(lot + end - 1, tile), tile);
}

AttentionTask attention_group_task(const Attention *attention) {
  Value tile = balanced_tile(attention, built_in(KIR_GROUP_Y, 0));
  if (attention->env->row_table) tile = rem(tile, tiles_per_token(attention));
  return attention_task(attention, built_in(KIR_GROUP_X, attention->shape.kv_heads), tile,
                        built_in(KIR_GROUP_Z, attention->plan.splits));
}

Launch attention_launch(const Attention *attention) {
  return (Launch){kir_end(), {attention->shape.kv_heads, attention->plan.row_tiles, attention->plan.splits}};
}

static Value last_seen(const Attention *attention, Value token) {
  const AttentionShape *shape = &attention->shape;
  if (attention->env->text_rows)
    return text_span_seen(attention->env, token, shape->window, shape->sees_whole_block);
  return step_position(attention->step, shape->sees_whole_block ? sub(attention->step.rows, 1) : token);
}

QueryRow query_row(const Attention *attention, const AttentionTask *task, Value row_in_tile) {
  uint32_t group = group_size(&attention->shape);
  Value rows = mul(attention->step.rows, group), index = add(task->first_row, row_in_tile);
  Value clamped = min(index, sub(rows, 1)), token = quot(clamped, group);
  return (QueryRow){lt(index, rows), attention->token ? attention->token : token,
                    mad(task->kv_head, group, rem(clamped, group)), last_seen(attention, token)};
}

Value attention_scores(const Attention *attention, Value products, Value positions, Value last) {
  const AttentionShape *shape = &attention->shape;
  Value scores = shape->late_scale ? mul(products, shape->late_scale) : products;
  double cap = shape->cap * LOG2_E;
  if (shape->cap) scores = mad(sigmoid_of(mul(scores, 2 / cap)), 2 * cap, -cap);
  // A later position wraps round to a distance that no window reaches.
  Value visible = shape->window ? lt(sub(last, positions), shape->window) : le(positions, last);
  if (attention->env->text_rows)
    visible = le(sub(positions, span_first(last)), sub(span_last(last), span_first(last)));
  return choose(visible, scores, MASKED_SCORE);
}

Array query_array(const Attention *attention, KirType element, const QueryRow *row) {
  Value head = mad(row->token, attention->shape.heads, row->head);
  return advance(work_array(KIR_READ_ONLY, element, attention->queries),
                 mul(head, attention->shape.head_stride * 2 / kir_type_size(element)));
}

static CacheHead head_at(const Attention *attention, const AttentionTask *task, KirType words, Value position,
                         bool has_values) {
  KirAccess access = attention->outbox ? KIR_READ_WRITE : KIR_READ_ONLY;
  if (!attention->outbox) position = min(position, sub(task->end, 1));
  uint32_t stride = attention->shape.head_stride, places = attention->shape.kv_heads * stride;
  CacheRow row = {attention->env, attention->cache, access, attention->step, position, places, has_values};
  return cache_head(row, task->kv_head, stride, words);
}

CacheHead key_head(const Attention *attention, const AttentionTask *task, KirType words, Value position) {
  return head_at(attention, task, words, position, false);
}

CacheHead value_head(const Attention *attention, const AttentionTask *task, KirType words, Value position) {
  return head_at(attention, task, words, position, true);
}

Value attention_total(const Attention *attention, Value head, Value maximum, Value total) {
  if (!attention->shape.has_sinks) return total;
  Array constants =
      advance(buffer_array(BINDING_CONSTANTS, KIR_READ_ONLY, F32, 0), mul(parameter(PARAMETER_CONSTANTS), 4));
  Value sink = mul(load(constants, add(head, attention->shape.sinks)), LOG2_E);
  return add(total, exp2_of(min(sub(sink, maximum), 100.0)));
}

// Heads lose their padding here, because the next matrix's groups of columns are those of the checkpoint.
void attention_store_final(const Attention *attention, Value token, Value head, Value pair, Value values) {
  const AttentionShape *shape = &attention->shape;
  Value index = mad(head, shape->head_size / 2, pair);
  KIR_IF (lt(pair, shape->head_size / 2)) {
    uint32_t tiles = divide_up(shape->heads * shape->head_size, TILE_COLUMNS);
    Array attended = work_array(KIR_READ_WRITE, U32, attention->output);
    if (attention->outbox)
      mailbox_send(attention->outbox, index, values);
    else
      store(attended, operand_word_index(tiles, token, index), pack_halves(values));
  }
}

void attention_store_pairs(const Attention *attention, const QueryRow *row, Value index, const Value *pairs,
                           uint32_t count) {
  const AttentionShape *shape = &attention->shape;
  if (count != 4 || shape->head_size % 8) {
    for (uint32_t i = 0; i < count; i++)
      attention_store_final(attention, row->token, row->head, mad(index, count, i), pairs[i]);
    return;
  }
  uint32_t tiles = divide_up(shape->heads * shape->head_size, TILE_COLUMNS), runs = shape->head_size / 8;
  KIR_IF (lt(index, runs))
    store(work_array(KIR_READ_WRITE, U32X4, attention->output),
          operand_index(tiles, row->token, mad(row->head, runs, index)),
          vec4(pack_halves(pairs[0]), pack_halves(pairs[1]), pack_halves(pairs[2]), pack_halves(pairs[3])));
}

static void store_partial(const Attention *attention, Value pair, Value values) {
  if (attention->partials_box)
    mailbox_send(attention->partials_box, pair, values);
  else
    store(work_array(KIR_READ_WRITE, F32X2, attention->partials), pair, values);
}

// The resident kernel leaves out its merge stage for as long as one block holds the whole context.
Value attention_is_merged(const Attention *attention) {
  Value split = truth(attention->plan.splits > 1);
  return attention->outbox ? both(split, gt(live_length(attention), attention->plan.block)) : split;
}

void attention_store_sums(const Attention *attention, const AttentionTask *task, const QueryRow *row,
                          Value index, Value sums, Value maximum, Value total) {
  uint32_t count = type_of(sums).lanes / 2U;
  Value merged = attention_is_merged(attention), pairs[2];
  for (uint32_t i = 0; i < count; i++) pairs[i] = vec2(part(sums, 2 * i), part(sums, 2 * i + 1));
  KIR_IF (both(row->live, negation(merged))) {
    for (uint32_t i = 0; i < count; i++)
      attention_store_final(attention, row->token, row->head, mad(index, count, i),
                            mul(pairs[i], quot(1.0, attention_total(attention, row->head, maximum, total))));
  }
  KIR_IF (both(row->live, merged)) {
    Value first = attention_partial_index(attention, task->split, row->token, row->head, value_of(0));
    for (uint32_t i = 0; i < count; i++) store_partial(attention, add(first, mad(index, count, i)), pairs[i]);
    KIR_IF (eq(index, 0))
      store_partial(attention, add(first, attention->shape.head_stride / 2), vec2(maximum, total));
  }
}
