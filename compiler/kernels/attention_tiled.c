// Prefill attention in plain f32, as two small GEMMs for each block of positions. Invocations form a grid 16
// wide. Each has a few of the tile's rows: four positions of their scores, and every 16th quad of their sums.
// Workgroup memory holds a slice of the queries and keys, or else the weights and a slice of the values.
#include "compiler/kernels/attention.h"

enum { WIDTH = 16, BLOCK = 4 * WIDTH };
enum { SLICE_QUADS = 8, SLICE_VECTORS = SLICE_QUADS / 2 }; // of a query or a key, as f32x4 and as f16x8
enum { MOST_SUMS = 8 };                                    // quads in an invocation's registers

typedef struct {
  Attention attention;
  AttentionTask task;
  uint32_t height, quads, own_rows, own_quads;
  uint32_t value_positions; // in a slice
  Value thread, x, y;
  Array factors;  // [quad of the slice][row, then position]
  Array partials; // [four of an invocation's rows][x][y]
  Array weights;  // [x][row]
  Array values;   // [position, in the order of the weights][quad]
  Variable *maxima, *totals, *sums;
  Variable *next_queries, *next_keys, *next_values; // loaded a slice ahead
} Tiled;

static uint32_t factor_stride(const AttentionPlan *plan) { return plan->tile_rows + BLOCK + 1; }

static uint32_t partials_vectors(const AttentionPlan *plan) {
  return divide_up(plan->tile_rows * WIDTH / plan->threads, 4) * plan->threads;
}

static uint32_t shared_vectors(uint32_t head_stride, const AttentionPlan *plan, uint32_t value_positions) {
  return larger(SLICE_QUADS * factor_stride(plan) + partials_vectors(plan),
                WIDTH * plan->tile_rows + value_positions * head_stride / 4);
}

// WGSL needs one more vector, to show that the loop over blocks is uniform.
static bool fits(const Target *target, uint32_t head_stride, const AttentionPlan *plan,
                 uint32_t value_positions) {
  return (shared_vectors(head_stride, plan, value_positions) + target->webgpu) * 16 <=
         target->shared_kib * 1024;
}

AttentionPlan attention_tiled_plan(const KernelSpec *spec) {
  const Target *target = spec->env->target;
  uint32_t stride = spec->attention.head_stride, threads = target->flash_threads, height = threads / WIDTH;
  AttentionPlan plan = {attention_tiled_kernel, threads, larger(target->flash_rows, height), BLOCK};
  while (plan.tile_rows > height && (plan.tile_rows / height * divide_up(stride / 4, WIDTH) > MOST_SUMS ||
                                     !fits(target, stride, &plan, 4)))
    plan.tile_rows /= 2;
  return plan;
}

static uint32_t items_each(const Tiled *t, uint32_t count) {
  return divide_up(count, t->attention.plan.threads);
}

static Value item_of(const Tiled *t, uint32_t number) {
  return add(t->thread, number * t->attention.plan.threads);
}

static Value own_row(const Tiled *t, uint32_t number) { return add(t->y, number * t->height); }

// Widens eight f16 into elements `index` and `index` + `step`.
static void stage_halves(Array array, Value index, uint32_t step, Value words) {
  for (uint32_t i = 0; i < 2; i++) store(array, add(index, i * step), unpack_run(words, i));
}

// Heads and slices are multiples of four runs, so the item tells as much of the run's index as is needed.
static Value decoded(const Tiled *t, Variable fetched, Value item) {
  return cache_decode(t->attention.env, value_of(fetched), U32X4, item);
}

// Scores.

static Value fetch_query(const Tiled *t, Value slice, uint32_t number) {
  Value item = item_of(t, number);
  QueryRow row = query_row(&t->attention, &t->task, quot(item, SLICE_VECTORS));
  return load(query_array(&t->attention, U32X4, &row), mad(slice, SLICE_VECTORS, rem(item, SLICE_VECTORS)));
}

static Value fetch_key(const Tiled *t, Value start, Value slice, uint32_t number) {
  Value item = item_of(t, number), position = add(start, quot(item, SLICE_VECTORS));
  return cache_fetch(key_head(&t->attention, &t->task, U32X4, position),
                     mad(slice, SLICE_VECTORS, rem(item, SLICE_VECTORS)));
}

static void stage_factors(const Tiled *t, uint32_t first_line, uint32_t lines, const Variable *words) {
  uint32_t stride = factor_stride(&t->attention.plan);
  for (uint32_t i = 0; i < items_each(t, lines * SLICE_VECTORS); i++) {
    Value item = item_of(t, i), line = add(quot(item, SLICE_VECTORS), first_line);
    KIR_IF (lt(item, lines * SLICE_VECTORS)) {
      Value run = words == t->next_keys ? decoded(t, words[i], item) : value_of(words[i]);
      stage_halves(t->factors, mad(rem(item, SLICE_VECTORS), 2 * stride, line), stride, run);
    }
  }
}

static void add_scores(const Tiled *t, Array factors, const Variable *scores) {
  Value keys[4];
  for (uint32_t i = 0; i < 4; i++)
    keys[i] = load(factors, add(t->x, t->attention.plan.tile_rows + i * WIDTH));
  for (uint32_t row = 0; row < t->own_rows; row++) {
    Value query = load(factors, own_row(t, row)), sum = value_of(scores[row]);
    for (uint32_t i = 0; i < 4; i++)
      sum = mad(vec4(part(keys[0], i), part(keys[1], i), part(keys[2], i), part(keys[3], i)), part(query, i),
                sum);
    set(scores[row], sum);
  }
}

// For each of the invocation's rows, the scores of positions x, x + 16, x + 32 and x + 48 of the block.
static void score(const Tiled *t, Value start, Value *scores) {
  uint32_t rows = t->attention.plan.tile_rows, slices = t->quads / SLICE_QUADS;
  Variable *dots = variables(t->own_rows, filled(F32X4, 0));
  KIR_FOR (slice, 0, slices, 1) {
    barrier();
    stage_factors(t, 0, rows, t->next_queries);
    stage_factors(t, rows, BLOCK, t->next_keys);
    Value next = rem(add(slice, 1), slices), next_start = mad(quot(add(slice, 1), slices), BLOCK, start);
    for (uint32_t i = 0; i < items_each(t, rows * SLICE_VECTORS); i++)
      set(t->next_queries[i], fetch_query(t, next, i));
    for (uint32_t i = 0; i < items_each(t, BLOCK * SLICE_VECTORS); i++)
      set(t->next_keys[i], fetch_key(t, next_start, next, i));
    barrier();
    for (uint32_t quad = 0; quad < SLICE_QUADS; quad++) add_scores(t, at(t->factors, quad), dots);
  }
  Value positions = add(add(start, t->x), vec4(0, WIDTH, 2 * WIDTH, 3 * WIDTH));
  for (uint32_t row = 0; row < t->own_rows; row++) {
    QueryRow query = query_row(&t->attention, &t->task, own_row(t, row));
    scores[row] = attention_scores(&t->attention, value_of(dots[row]), positions, query.position);
  }
}

// The softmax.

// Combines each row's number over the invocations that share the row.
static void reduce_rows(const Tiled *t, KirOp op, Value *numbers) {
  for (uint32_t first = 0; first < t->own_rows; first += 4) {
    Value four[4];
    for (uint32_t i = 0; i < 4; i++) four[i] = numbers[smaller(first + i, t->own_rows - 1)];
    store(at(t->partials, first / 4, t->x), t->y, vector(4, four));
  }
  barrier();
  for (uint32_t first = 0; first < t->own_rows; first += 4) {
    Value four = load(at(t->partials, first / 4, 0), t->y);
    for (uint32_t x = 1; x < WIDTH; x++)
      four = kir_binary(op, four, load(at(t->partials, first / 4, x), t->y));
    for (uint32_t i = 0; i < 4 && first + i < t->own_rows; i++) numbers[first + i] = part(four, i);
  }
}

// Stages the weights under the new maxima, and rescales what has been summed so far.
static void update_softmax(const Tiled *t, const Value *scores) {
  Value *maxima = VALUES(t->own_rows);
  for (uint32_t row = 0; row < t->own_rows; row++) {
    maxima[row] = value_of(t->maxima[row]);
    for (uint32_t i = 0; i < 4; i++) maxima[row] = max(maxima[row], part(scores[row], i));
  }
  reduce_rows(t, KIR_MAX, maxima);
  barrier();
  for (uint32_t row = 0; row < t->own_rows; row++) {
    Value shrink = exp2_of(sub(t->maxima[row], maxima[row])),
          weights = exp2_of(sub(scores[row], maxima[row]));
    store(at(t->weights, t->x), own_row(t, row), weights);
    set(t->maxima[row], maxima[row]);
    set(t->totals[row], mad(t->totals[row], shrink, sum_of_parts(weights)));
    for (uint32_t i = row * t->own_quads; i < (row + 1) * t->own_quads; i++)
      set(t->sums[i], mul(t->sums[i], shrink));
  }
}

// Values.

static uint32_t value_vectors(const Tiled *t) { return t->value_positions * t->quads / 2; }

// `first` counts positions in the order of the weights.
static Value fetch_value(const Tiled *t, Value start, Value first, uint32_t number) {
  Value item = item_of(t, number), place = add(first, quot(item, t->quads / 2));
  Value position = add(start, mad(rem(place, 4), WIDTH, quot(place, 4)));
  return cache_fetch(value_head(&t->attention, &t->task, U32X4, position), rem(item, t->quads / 2));
}

static void add_values(const Tiled *t, Array weights, Array values) {
  Value *quads = VALUES(4 * t->own_quads);
  for (uint32_t i = 0; i < 4 * t->own_quads; i++)
    quads[i] = load(at(values, i % 4), min(add(t->x, i / 4 * WIDTH), t->quads - 1));
  for (uint32_t row = 0; row < t->own_rows; row++) {
    Value four = load(weights, own_row(t, row));
    for (uint32_t quad = 0; quad < t->own_quads; quad++) {
      Value sum = value_of(t->sums[row * t->own_quads + quad]);
      for (uint32_t i = 0; i < 4; i++) sum = mad(quads[4 * quad + i], part(four, i), sum);
      set(t->sums[row * t->own_quads + quad], sum);
    }
  }
}

static void sum_values(const Tiled *t, Value start) {
  KIR_FOR (first, 0, BLOCK, t->value_positions) {
    barrier();
    for (uint32_t i = 0; i < items_each(t, value_vectors(t)); i++) {
      KIR_IF (lt(item_of(t, i), value_vectors(t)))
        stage_halves(t->values, mul(item_of(t, i), 2), 1, decoded(t, t->next_values[i], item_of(t, i)));
    }
    Value next = add(first, t->value_positions);
    for (uint32_t i = 0; i < items_each(t, value_vectors(t)); i++)
      set(t->next_values[i], fetch_value(t, mad(quot(next, BLOCK), BLOCK, start), rem(next, BLOCK), i));
    barrier();
    for (uint32_t i = 0; i < t->value_positions; i += 4)
      add_values(t, at(t->weights, quot(add(first, i), 4)), advance(t->values, i * t->quads));
  }
}

static void finish(const Tiled *t) {
  Value *totals = VALUES(t->own_rows);
  for (uint32_t row = 0; row < t->own_rows; row++) totals[row] = value_of(t->totals[row]);
  barrier();
  reduce_rows(t, KIR_ADD, totals);
  for (uint32_t i = 0; i < t->own_rows * t->own_quads; i++) {
    uint32_t row = i / t->own_quads;
    QueryRow query = query_row(&t->attention, &t->task, own_row(t, row));
    Value quad = add(t->x, i % t->own_quads * WIDTH);
    query.live = both(query.live, lt(quad, t->quads));
    attention_store_sums(&t->attention, &t->task, &query, quad, value_of(t->sums[i]),
                         value_of(t->maxima[row]), totals[row]);
  }
}

static void declare_memory(Tiled *t) {
  const AttentionPlan *plan = &t->attention.plan;
  t->value_positions = 16;
  while (t->value_positions > 4 && !fits(t->attention.env->target, 4 * t->quads, plan, t->value_positions))
    t->value_positions /= 2;
  Array memory = shared_array(F32X4, shared_vectors(4 * t->quads, plan, t->value_positions));
  t->factors = rows_of(memory, factor_stride(plan));
  t->partials = rows_of(advance(memory, SLICE_QUADS * factor_stride(plan)), WIDTH, t->height);
  t->weights = rows_of(memory, plan->tile_rows);
  t->values = rows_of(advance(memory, WIDTH * plan->tile_rows), t->quads);
}

static void start_loads(Tiled *t) {
  uint32_t queries = items_each(t, t->attention.plan.tile_rows * SLICE_VECTORS),
           keys = items_each(t, BLOCK * SLICE_VECTORS), values = items_each(t, value_vectors(t));
  Value zero = value_of(0);
  t->next_queries = VARIABLES(queries);
  t->next_keys = VARIABLES(keys);
  t->next_values = VARIABLES(values);
  for (uint32_t i = 0; i < queries; i++) t->next_queries[i] = prefetch_variable(fetch_query(t, zero, i));
  for (uint32_t i = 0; i < keys; i++)
    t->next_keys[i] = prefetch_variable(fetch_key(t, t->task.first, zero, i));
  for (uint32_t i = 0; i < values; i++)
    t->next_values[i] = prefetch_variable(fetch_value(t, t->task.first, zero, i));
}

Launch attention_tiled_kernel(Arena *arena, const KernelSpec *spec) {
  AttentionPlan plan = attention_plan(spec);
  kir_begin(arena, plan.threads);
  Tiled t = {attention_of(spec, plan), .height = plan.threads / WIDTH,
             .quads = spec->attention.head_stride / 4};
  t.task = attention_group_task(&t.attention);
  t.own_rows = plan.tile_rows / t.height;
  t.own_quads = divide_up(t.quads, WIDTH);
  t.thread = thread_index(spec->env->target, plan.threads);
  // Four neighbours form a square, as in the GEMM.
  t.x = mad(rem(quot(t.thread, 4), WIDTH / 2), 2, rem(t.thread, 2));
  t.y = mad(quot(t.thread, 2 * WIDTH), 2, rem(quot(t.thread, 2), 2));
  return_if(negation(t.task.active));

  declare_memory(&t);
  start_loads(&t);
  t.maxima = variables(t.own_rows, value_of(LEAST_MAXIMUM));
  t.totals = variables(t.own_rows, value_of(0.0));
  t.sums = variables(t.own_rows * t.own_quads, filled(F32X4, 0));
  KIR_FOR (start, t.task.first, t.task.end, BLOCK) {
    Value *scores = VALUES(t.own_rows);
    score(&t, start, scores);
    update_softmax(&t, scores);
    sum_values(&t, start);
  }
  finish(&t);
  return attention_launch(&t.attention);
}
