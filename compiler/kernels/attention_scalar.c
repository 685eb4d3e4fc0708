// Attention in plain f32, for programs of few rows. A team of 32 invocations owns some of the tile's
// rows. A lane is a position while scores are made, and a quad of the head while values are summed.
#include "compiler/kernels/attention.h"

enum { TEAM = 32, UNROLL = 8 };

typedef struct {
  Attention attention;
  AttentionTask task;
  uint32_t quads, own_rows, own_quads;
  Value thread, lane, position, first_row; // `position` in the block; `first_row` is the team's, in the tile
  Array block;                             // f16x4 [position][quads + 1]: keys, then values
  Array queries;                           // f32x4 [row][quads]
  Array weights;                           // f32 [row][position]
  Variable *maxima, *totals, *sums;
} Scalar;

static Value block_quad(const Scalar *s, Value position, Value quad) {
  Value words = load(s->block, mad(position, s->quads + 1, quad));
  return unpack_run(words, 0);
}

static void stage_queries(const Scalar *s) {
  KIR_FOR (index, s->thread, s->attention.plan.tile_rows * s->quads, s->attention.plan.threads) {
    QueryRow row = query_row(&s->attention, &s->task, quot(index, s->quads));
    Value words = load(query_array(&s->attention, U32X2, &row), rem(index, s->quads));
    store(s->queries, index, unpack_run(words, 0));
  }
}

static uint32_t block_turns(const Scalar *s) {
  return divide_up(s->attention.plan.block * s->quads, s->attention.plan.threads);
}

static void fetch_block(const Scalar *s, Value start, Value *keys, Value *values) {
  for (uint32_t turn = 0; turn < block_turns(s); turn++) {
    Value index = add(s->thread, turn * s->attention.plan.threads),
          position = add(start, quot(index, s->quads));
    keys[turn] = cache_load(key_head(&s->attention, &s->task, U32X2, position), rem(index, s->quads));
    values[turn] = cache_load(value_head(&s->attention, &s->task, U32X2, position), rem(index, s->quads));
  }
}

static void stage_block(const Scalar *s, const Value *words) {
  for (uint32_t turn = 0; turn < block_turns(s); turn++) {
    Value index = add(s->thread, turn * s->attention.plan.threads);
    KIR_IF (lt(index, s->attention.plan.block * s->quads))
      store(s->block, add(index, quot(index, s->quads)), words[turn]);
  }
}

static void score(const Scalar *s, Value start, Value *scores) {
  Variable *dots = variables(s->own_rows, filled(F32X4, 0));
  KIR_FOR (first, 0, s->quads, UNROLL) {
    Value keys[UNROLL];
    for (uint32_t i = 0; i < UNROLL; i++) keys[i] = block_quad(s, s->position, add(first, i));
    for (uint32_t row = 0; row < s->own_rows; row++) {
      Array query = advance(s->queries, mad(add(s->first_row, row), s->quads, first));
      Value dot = value_of(dots[row]);
      for (uint32_t i = 0; i < UNROLL; i++) dot = mad(keys[i], load(query, i), dot);
      set(dots[row], dot);
    }
  }
  for (uint32_t row = 0; row < s->own_rows; row++) {
    Value last = query_row(&s->attention, &s->task, add(s->first_row, row)).position;
    scores[row] =
        attention_scores(&s->attention, sum_of_parts(value_of(dots[row])), add(start, s->position), last);
  }
}

static Array row_weights(const Scalar *s, uint32_t row) {
  return advance(s->weights, mul(add(s->first_row, row), s->attention.plan.block));
}

static void store_weights(const Scalar *s, const Value *weights) {
  KIR_IF (lt(s->lane, s->attention.plan.block)) {
    for (uint32_t row = 0; row < s->own_rows; row++) store(row_weights(s, row), s->lane, weights[row]);
  }
}

// Turns scores into weights under the new maxima, and rescales what has been summed so far.
static void update_softmax(const Scalar *s, const Value *scores) {
  bool team_is_subgroup = s->attention.env->target->subgroup_size == TEAM;
  if (!team_is_subgroup) {
    store_weights(s, scores);
    barrier();
  }
  Value *weights = VALUES(s->own_rows);
  for (uint32_t row = 0; row < s->own_rows; row++) {
    Value maximum = value_of(s->maxima[row]);
    if (team_is_subgroup)
      maximum = max(maximum, subgroup_reduce(KIR_MAX, scores[row]));
    else
      for (uint32_t i = 0; i < s->attention.plan.block; i++)
        maximum = max(maximum, load(row_weights(s, row), i));
    Value shrink = exp2_of(sub(s->maxima[row], maximum));
    weights[row] = exp2_of(sub(scores[row], maximum));
    set(s->maxima[row], maximum);
    set(s->totals[row], mul(s->totals[row], shrink));
    for (uint32_t i = row * s->own_quads; i < (row + 1) * s->own_quads; i++)
      set(s->sums[i], mul(s->sums[i], shrink));
  }
  barrier();
  store_weights(s, weights);
}

static void sum_values(const Scalar *s) {
  uint32_t unroll = smaller(UNROLL, s->attention.plan.block);
  KIR_FOR (first, 0, s->attention.plan.block, unroll) {
    Value *values = VALUES(s->own_quads * unroll);
    for (uint32_t i = 0; i < s->own_quads * unroll; i++)
      values[i] = block_quad(s, add(first, i % unroll), min(add(s->lane, i / unroll * TEAM), s->quads - 1));
    for (uint32_t row = 0; row < s->own_rows; row++) {
      Value weights[UNROLL], total = value_of(s->totals[row]);
      for (uint32_t i = 0; i < unroll; i++) {
        weights[i] = load(row_weights(s, row), add(first, i));
        total = add(total, weights[i]);
      }
      set(s->totals[row], total);
      for (uint32_t quad = 0; quad < s->own_quads; quad++) {
        Value sum = value_of(s->sums[row * s->own_quads + quad]);
        for (uint32_t i = 0; i < unroll; i++) sum = mad(values[quad * unroll + i], weights[i], sum);
        set(s->sums[row * s->own_quads + quad], sum);
      }
    }
  }
}

static void finish(const Scalar *s) {
  for (uint32_t i = 0; i < s->own_rows * s->own_quads; i++) {
    uint32_t row = i / s->own_quads;
    QueryRow query = query_row(&s->attention, &s->task, add(s->first_row, row));
    Value quad = add(s->lane, i % s->own_quads * TEAM);
    query.live = both(query.live, lt(quad, s->quads));
    attention_store_sums(&s->attention, &s->task, &query, quad, value_of(s->sums[i]),
                         value_of(s->maxima[row]), value_of(s->totals[row]));
  }
}

static void declare_state(Scalar *s) {
  const AttentionPlan *plan = &s->attention.plan;
  s->block = shared_array(U32X2, plan->block * (s->quads + 1));
  s->queries = shared_array(F32X4, plan->tile_rows * s->quads);
  s->weights = shared_array(F32, plan->tile_rows * plan->block);
  s->maxima = VARIABLES(s->own_rows);
  s->totals = VARIABLES(s->own_rows);
  s->sums = VARIABLES(s->own_rows * s->own_quads);
  for (uint32_t row = 0; row < s->own_rows; row++) {
    s->maxima[row] = variable(LEAST_MAXIMUM);
    s->totals[row] = variable(0.0);
  }
  for (uint32_t i = 0; i < s->own_rows * s->own_quads; i++) s->sums[i] = variable(filled(F32X4, 0));
}

Launch attention_scalar_kernel(Arena *arena, const KernelSpec *spec) {
  AttentionPlan plan = attention_plan(spec);
  kir_begin(arena, plan.threads);
  Scalar s = {attention_of(spec, plan), .quads = spec->attention.head_stride / 4,
              .own_rows = plan.tile_rows * TEAM / plan.threads};
  s.task = attention_group_task(&s.attention);
  s.own_quads = divide_up(s.quads, TEAM);
  s.thread = thread_index(spec->env->target, plan.threads);
  s.lane = rem(s.thread, TEAM);
  s.position = rem(s.lane, plan.block);
  s.first_row = mul(quot(s.thread, TEAM), s.own_rows);
  return_if(negation(s.task.active));

  declare_state(&s);
  stage_queries(&s);
  KIR_FOR (start, s.task.first, s.task.end, plan.block) {
    Value *keys = VALUES(block_turns(&s)), *values = VALUES(block_turns(&s)), *scores = VALUES(s.own_rows);
    fetch_block(&s, start, keys, values);
    barrier();
    stage_block(&s, keys);
    barrier();
    score(&s, start, scores);
    update_softmax(&s, scores);
    stage_block(&s, values);
    barrier();
    sum_values(&s);
  }
  finish(&s);
  return attention_launch(&s.attention);
}
