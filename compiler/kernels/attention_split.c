// Split attention on register fragments, arranged for latency. A task has eight rows. Each subgroup scores
// its share of the block's positions; the weights meet in workgroup memory; then each sums sixteen elements
// of the values.
#include "compiler/kernels/attention.h"
#include "compiler/kernels/fragment.h"
#include "compiler/kernels/overlap.h"

typedef struct {
  uint32_t subgroups;
  uint32_t key_tiles, steps;      // a subgroup's tiles of eight positions; the block's steps of 16
  uint32_t chunks, slices, turns; // a head's chunks of 32 and slices of 16 elements; a subgroup's slices
  Value subgroup, g, t;
} Shape;

static Shape shape_of(const Attention *attention) {
  uint32_t subgroups = attention->plan.threads / 32, stride = attention->shape.head_stride;
  Value lane = built_in(KIR_LANE, 32);
  return (Shape){.subgroups = subgroups,
                 .key_tiles = attention->plan.block / 8 / subgroups,
                 .steps = attention->plan.block / 16,
                 .chunks = stride / 32,
                 .slices = stride / 16,
                 .turns = divide_up(stride / 16, subgroups),
                 .subgroup = built_in(KIR_SUBGROUP, subgroups),
                 .g = quot(lane, 4),
                 .t = rem(lane, 4)};
}

static Value key_tile_start(const Shape *shape, Value start, uint32_t tile) {
  return add(start, mul(add(shape->subgroup, tile * shape->subgroups), 8));
}

// Each step of 16 positions gives a lane four of them.
static Value value_position(const Shape *shape, Value start, uint32_t index) {
  return add(mad(shape->t, 2, start), index / 2 * 8 + index % 2);
}

static Value slice_of(const Shape *shape, uint32_t turn) {
  return add(shape->subgroup, turn * shape->subgroups);
}

static void fetch_block(const SplitAttention *split, const Shape *shape, Value start) {
  for (uint32_t tile = 0; tile < shape->key_tiles; tile++) {
    CacheHead keys =
        key_head(split->attention, &split->task, U32X4, add(key_tile_start(shape, start, tile), shape->g));
    for (uint32_t chunk = 0; chunk < shape->chunks; chunk++)
      set(split->keys[tile * shape->chunks + chunk], cache_fetch(keys, add(shape->t, 4 * chunk)));
  }
  for (uint32_t turn = 0; turn < shape->turns; turn++) {
    KIR_IF (lt(slice_of(shape, turn), shape->slices)) {
      for (uint32_t i = 0; i < 4 * shape->steps; i++) {
        CacheHead values = value_head(split->attention, &split->task, U32, value_position(shape, start, i));
        set(split->values[turn * 4 * shape->steps + i],
            cache_fetch(values, mad(slice_of(shape, turn), 8, shape->g)));
      }
    }
  }
}

static void extend(Variable **list, uint32_t *count, uint32_t wanted, Value initial) {
  if (wanted <= *count) return;
  Variable *longer = NEW(kir_arena(), Variable, wanted);
  for (uint32_t i = 0; i < wanted; i++) longer[i] = i < *count ? (*list)[i] : variable(initial);
  *list = longer;
  *count = wanted;
}

SplitAttention split_attention_begin(const Attention *attention, AttentionTask task,
                                     const SplitAttention *other) {
  Shape shape = shape_of(attention);
  SplitAttention split = other ? *other : (SplitAttention){0};
  split.attention = attention;
  split.task = task;
  extend(&split.keys, &split.key_count, shape.key_tiles * shape.chunks, filled(U32X4, 0));
  extend(&split.values, &split.value_count, shape.turns * 4 * shape.steps,
         filled(cache_fetched_type(attention->env, U32), 0));
  KIR_IF (task.active) fetch_block(&split, &shape, task.first);
  return split;
}

// Past the cached positions, there are stale bytes, or a row that another workgroup of the resident kernel is
// writing.
static Value is_cached(const Attention *attention, Value position) {
  if (!attention->outbox) return truth(true);
  return lt(position, add(attention->step.position, (uint32_t)attention->cache_is_complete));
}

// A's rows g and g + 8 are the two elements of the slice's pair g.
static void arrange_block(const SplitAttention *split, const Shape *shape, Value start) {
  const Attention *attention = split->attention;
  for (uint32_t i = 0; i < shape->turns * shape->steps; i++) {
    Value words[4], pair = mad(slice_of(shape, i / shape->steps), 8, shape->g);
    for (uint32_t j = 0; j < 4; j++)
      words[j] = choose(is_cached(attention, value_position(shape, start, i % shape->steps * 4 + j)),
                        cache_decode(attention->env, value_of(split->values[4 * i + j]), U32, pair), 0);
    set(split->arranged[i], run_across(words));
  }
}

void split_attention_arrange(SplitAttention *split) {
  Shape shape = shape_of(split->attention);
  split->arranged = variables(shape.turns * shape.steps, filled(U32X4, 0));
  arrange_block(split, &shape, split->task.first);
}

typedef struct {
  const SplitAttention *split;
  Shape shape;
  const Target *target;
  QueryRow row;
  Array queries;          // this lane's row
  Array fresh;            // in the resident kernel
  Array maxima;           // f32 [subgroup][row]
  Array weights;          // f16x2 [row][position / 2], with padding against bank conflicts
  Variable maximum;       // of row g
  Variable totals, *sums; // of rows 2t and 2t + 1: f32x2, and f32x4 for each turn
} Run;

static bool has_fresh_row(const Run *run) {
  return run->fresh.memory && !run->split->attention->cache_is_complete;
}

// From a number of row g to those of rows 2t and 2t + 1.
static Value by_column(const Shape *shape, Value number) {
  return vec2(shuffle(number, mul(shape->t, 8)), shuffle(number, mad(shape->t, 8, 4)));
}

// Row g's scores for positions 2t and 2t + 1 of a key tile. A run of queries is a whole A, with its first
// step in row g and its second in row g + 8.
static Value score(const Run *run, Value start, uint32_t tile) {
  const Attention *attention = run->split->attention;
  const Shape *shape = &run->shape;
  Value first = key_tile_start(shape, start, tile);
  Value zeros = fragment_sum(run->target, filled(F32X4, 0)), halves[2] = {zeros, zeros};
  for (uint32_t chunk = 0; chunk < shape->chunks; chunk++) {
    Value index = add(shape->t, 4 * chunk), query = fragment_a(run->target, load(run->queries, index));
    Value key =
        cache_decode(attention->env, value_of(run->split->keys[tile * shape->chunks + chunk]), U32X4, index);
    // Stale keys do no harm, since their scores are masked.
    if (has_fresh_row(run))
      key = choose(is_cached(attention, add(first, shape->g)), key,
                   load(at(run->fresh, SPLIT_FRESH_KEY), index));
    for (uint32_t step = 0; step < 2; step++)
      halves[step] =
          fragment_multiply(run->target, query, fragment_of_run(run->target, key, step), halves[step]);
  }
  Value scores =
      add(vec2(part(halves[0], 0), part(halves[0], 1)), vec2(part(halves[1], 2), part(halves[1], 3)));
  Value even = mad(shape->t, 2, first);
  return attention_scores(attention, scores, vec2(even, add(even, 1)), run->row.position);
}

// Leaves the block's weights in workgroup memory, and returns the factor for what has been summed so far.
static Value update_softmax(const Run *run, Value start) {
  const Shape *shape = &run->shape;
  Value *scores = VALUES(shape->key_tiles), own = value_of(MASKED_SCORE);
  for (uint32_t tile = 0; tile < shape->key_tiles; tile++) {
    scores[tile] = score(run, start, tile);
    own = max(own, max(part(scores[tile], 0), part(scores[tile], 1)));
  }
  own = lanes_reduce(KIR_MAX, 4, own);
  KIR_IF (eq(shape->t, 0)) store(at(run->maxima, shape->subgroup), shape->g, own);
  barrier();
  Value maximum = value_of(run->maximum);
  for (uint32_t i = 0; i < shape->subgroups; i++) maximum = max(maximum, load(at(run->maxima, i), shape->g));
  Value shrink = by_column(shape, exp2_of(sub(run->maximum, maximum)));
  set(run->maximum, maximum);
  for (uint32_t tile = 0; tile < shape->key_tiles; tile++) {
    Value pair = add(quot(key_tile_start(shape, value_of(0), tile), 2), shape->t);
    store(at(run->weights, shape->g), pair, pack_halves(exp2_of(sub(scores[tile], maximum))));
  }
  barrier();
  return shrink;
}

// This token's own value times its weights, if it is in the block.
static Value fresh_products(const Run *run, Value start, uint32_t turn) {
  const Shape *shape = &run->shape;
  const Attention *attention = run->split->attention;
  Value pair = mad(slice_of(shape, turn), 8, shape->g),
        words = load(at(run->fresh, SPLIT_FRESH_VALUE), quot(pair, 4)), word = part(words, 0), weights[2];
  for (uint32_t i = 1; i < 4; i++) word = choose(eq(rem(pair, 4), i), part(words, i), word);
  Value place = sub(attention->step.position, start);
  for (uint32_t i = 0; i < 2; i++) {
    Value two = load(at(run->weights, mad(shape->t, 2, i)), quot(rem(place, attention->plan.block), 2));
    weights[i] = part(unpack_halves(shr(two, mul(rem(place, 2), 16))), 0);
  }
  Value values = unpack_halves(choose(lt(place, attention->plan.block), word, 0));
  return mul(fragment_by_row(values), vec4(weights[0], weights[1], weights[0], weights[1]));
}

// The weights are B, so a lane gets a pair of elements for rows 2t and 2t + 1.
static void sum_values(const Run *run, Value start, uint32_t turn, Value shrink) {
  const Shape *shape = &run->shape;
  Value zeros = fragment_sum(run->target, filled(F32X4, 0)), products[2] = {zeros, zeros},
        totals[2] = {zeros, zeros};
  Value ones = fragment_a(run->target, filled(U32X4, 0x3c003c00));
  Array weights = advance(at(run->weights, shape->g), shape->t);
  for (uint32_t step = 0; step < shape->steps; step++) { // in two chains, which are shorter to wait for
    Value right = fragment_b(run->target, vec2(load(weights, 8 * step), load(weights, 8 * step + 4)));
    Value values = fragment_a(run->target, value_of(run->split->arranged[turn * shape->steps + step]));
    products[step % 2] = fragment_multiply(run->target, values, right, products[step % 2]);
    if (turn == 0) totals[step % 2] = fragment_multiply(run->target, ones, right, totals[step % 2]);
  }
  Value sums = mul(run->sums[turn], vec4(part(shrink, 0), part(shrink, 1), part(shrink, 0), part(shrink, 1)));
  if (has_fresh_row(run)) sums = add(sums, fresh_products(run, start, turn));
  set(run->sums[turn], add(add(sums, fragment_values(products[0])), fragment_values(products[1])));
  Value total = add(fragment_values(totals[0]), fragment_values(totals[1]));
  if (turn == 0) set(run->totals, mad(run->totals, shrink, vec2(part(total, 0), part(total, 1))));
}

void split_attention_finish(const SplitAttention *split, Array fresh) {
  const Attention *attention = split->attention;
  Run run = {split, shape_of(attention), attention->env->target, .fresh = fresh};
  const Shape *shape = &run.shape;
  run.row = query_row(attention, &split->task, shape->g);
  run.maxima = shared_array(F32, shape->subgroups, SPLIT_ROWS);
  run.weights = shared_array(U32, SPLIT_ROWS, attention->plan.block / 2 + 4);
  uint32_t group = attention->shape.heads / attention->shape.kv_heads;
  run.queries = fresh.memory ? at(fresh, min(shape->g, group - 1)) : query_array(attention, U32X4, &run.row);
  run.maximum = variable(LEAST_MAXIMUM);
  run.totals = variable(filled(F32X2, 0));
  run.sums = variables(shape->turns, filled(F32X4, 0));

  Variable start = variable(split->task.first);
  KIR_LOOP () {
    Value shrink = update_softmax(&run, value_of(start));
    for (uint32_t turn = 0; turn < shape->turns; turn++)
      KIR_IF (lt(slice_of(shape, turn), shape->slices)) sum_values(&run, value_of(start), turn, shrink);
    set(start, add(start, attention->plan.block));
    break_if(ge(start, split->task.end));
    fetch_block(split, shape, value_of(start));
    arrange_block(split, shape, value_of(start));
  }
  Value maxima = by_column(shape, value_of(run.maximum));
  for (uint32_t turn = 0; turn < shape->turns; turn++) {
    KIR_IF (lt(slice_of(shape, turn), shape->slices)) {
      for (uint32_t i = 0; i < 2; i++) {
        QueryRow row = query_row(attention, &split->task, mad(shape->t, 2, i));
        attention_store_sums(attention, &split->task, &row, mad(slice_of(shape, turn), 8, shape->g),
                             vec2(part(run.sums[turn], i), part(run.sums[turn], 2 + i)), part(maxima, i),
                             part(run.totals, i));
      }
    }
  }
}

Launch attention_split_kernel(Arena *arena, const KernelSpec *spec) {
  AttentionPlan plan = attention_plan(spec);
  kir_begin(arena, plan.threads);
  Attention attention = attention_of(spec, plan);
  SplitAttention split = split_attention_begin(&attention, attention_group_task(&attention), NULL);
  if (may_overlap(spec)) {
    // The block was read early, when the step's own rows may not have been written.
    await_inputs();
    Shape shape = shape_of(&attention);
    KIR_IF (both(split.task.active, gt(add(split.task.first, plan.block), attention.step.position)))
      fetch_block(&split, &shape, split.task.first);
  }
  KIR_IF (split.task.active) {
    split_attention_arrange(&split);
    split_attention_finish(&split, (Array){0});
  }
  return attention_launch(&attention);
}
