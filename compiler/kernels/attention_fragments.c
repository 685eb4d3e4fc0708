// Flash attention on register fragments. A subgroup owns 16 rows, and its scores come out of one product laid
// out as the next wants its weights. The subgroups share the work of loading a block of the cache and putting
// it into fragment order in workgroup memory, a block ahead of their use of it.
#include "compiler/kernels/attention.h"
#include "compiler/kernels/fragment.h"

typedef struct {
  Attention attention;
  AttentionTask task;
  const Target *target;
  uint32_t chunks; // of 32 elements in a head
  KirType run;     // the widest load of which eight make a whole part of a head
  uint32_t subgroups;
  Value subgroup, lane, g, t; // as in fragment.h
  QueryRow rows[2];           // g and g + 8
  Value *queries;             // A fragments, two for each chunk
  Variable *sums;             // Column c of fragment i is element i % width of run 8 * (i / width) + c.
  Variable maxima, totals;    // f32x2. A lane's total covers only its own columns.
  Array keys;                 // u32x4 [tile of eight positions][chunk][lane]: two B fragments
  Array values;               // u32x4 [step of 16 positions][pair of sums][lane]: two B fragments
} Flash;

// A subgroup's loads for the next block. A value job is one run of a lane's four positions in a step.
typedef struct {
  uint32_t key_jobs, key_turns, value_jobs, value_turns, pieces; // `pieces` of eight runs in a head
  Variable *keys, *values;
} Incoming;

static Value across_columns(KirOp op, Value values) {
  return kir_binary(op, vec2(part(values, 0), part(values, 2)), vec2(part(values, 1), part(values, 3)));
}

static void load_queries(const Flash *flash) {
  for (uint32_t chunk = 0; chunk < flash->chunks; chunk++) {
    Value upper = load(query_array(&flash->attention, U32X4, &flash->rows[0]), add(flash->t, 4 * chunk));
    Value lower = load(query_array(&flash->attention, U32X4, &flash->rows[1]), add(flash->t, 4 * chunk));
    for (uint32_t i = 0; i < 4; i += 2)
      flash->queries[2 * chunk + i / 2] = fragment_a(
          flash->target, vec4(part(upper, i), part(upper, i + 1), part(lower, i), part(lower, i + 1)));
  }
}

static Value job_of(const Flash *flash, uint32_t turn) {
  return add(flash->subgroup, turn * flash->subgroups);
}

static Incoming incoming_of(const Flash *flash) {
  uint32_t block = flash->attention.plan.block;
  Incoming in = {.key_jobs = block / 8 * flash->chunks, .pieces = 2 * flash->chunks / flash->run.lanes};
  in.value_jobs = block / 16 * in.pieces;
  in.key_turns = divide_up(in.key_jobs, flash->subgroups);
  in.value_turns = divide_up(in.value_jobs, flash->subgroups);
  in.keys = variables(in.key_turns, filled(U32X4, 0));
  in.values = variables(4 * in.value_turns, filled(flash->run, 0));
  return in;
}

static void fetch_block(const Flash *flash, const Incoming *in, Value start) {
  for (uint32_t turn = 0; turn < in->key_turns; turn++) {
    Value job = job_of(flash, turn), position = add(start, mad(quot(job, flash->chunks), 8, flash->g));
    CacheHead keys = key_head(&flash->attention, &flash->task, U32X4, position);
    KIR_IF (lt(job, in->key_jobs))
      set(in->keys[turn], cache_fetch(keys, mad(rem(job, flash->chunks), 4, flash->t)));
  }
  for (uint32_t turn = 0; turn < in->value_turns; turn++) {
    Value job = job_of(flash, turn), first = add(start, mad(quot(job, in->pieces), 16, mul(flash->t, 2)));
    KIR_IF (lt(job, in->value_jobs)) {
      for (uint32_t i = 0; i < 4; i++) {
        CacheHead values =
            value_head(&flash->attention, &flash->task, flash->run, add(first, i / 2 * 8 + i % 2));
        set(in->values[4 * turn + i], cache_fetch(values, mad(rem(job, in->pieces), 8, flash->g)));
      }
    }
  }
}

static void stage_block(const Flash *flash, const Incoming *in) {
  for (uint32_t turn = 0; turn < in->key_turns; turn++)
    KIR_IF (lt(job_of(flash, turn), in->key_jobs))
      store(flash->keys, mul(job_of(flash, turn), 32),
            cache_decode(flash->attention.env, value_of(in->keys[turn]), U32X4, flash->t));
  for (uint32_t turn = 0; turn < in->value_turns; turn++) {
    KIR_IF (lt(job_of(flash, turn), in->value_jobs)) {
      for (uint32_t pair = 0; pair < flash->run.lanes; pair++) {
        Value words[4];
        for (uint32_t i = 0; i < 4; i++)
          words[i] = part(
              cache_decode(flash->attention.env, value_of(in->values[4 * turn + i]), flash->run, flash->g),
              pair);
        store(flash->values, mul(mad(job_of(flash, turn), (uint32_t)flash->run.lanes, pair), 32),
              run_across(words));
      }
    }
  }
}

// Eight positions' scores.
static Value score(const Flash *flash, Value start, uint32_t tile) {
  Value scores = fragment_sum(flash->target, filled(F32X4, 0));
  for (uint32_t chunk = 0; chunk < flash->chunks; chunk++) {
    Value run = load(flash->keys, (tile * flash->chunks + chunk) * 32);
    for (uint32_t step = 0; step < 2; step++)
      scores = fragment_multiply(flash->target, flash->queries[2 * chunk + step],
                                 fragment_of_run(flash->target, run, step), scores);
  }
  Value even = mad(flash->t, 2, add(start, 8 * tile)), odd = add(even, 1);
  return attention_scores(&flash->attention, fragment_values(scores), vec4(even, odd, even, odd),
                          fragment_by_row(vec2(flash->rows[0].position, flash->rows[1].position)));
}

// Turns scores into weights, in place, and rescales what has been summed so far.
static void update_softmax(const Flash *flash, Value *scores, uint32_t count) {
  Value highest = scores[0], totals = filled(F32X4, 0);
  for (uint32_t i = 1; i < count; i++) highest = max(highest, scores[i]);
  Value maxima = max(flash->maxima, lanes_reduce(KIR_MAX, 4, across_columns(KIR_MAX, highest)));
  Value shrink = exp2_of(sub(flash->maxima, maxima));
  for (uint32_t i = 0; i < count; i++) {
    scores[i] = exp2_of(sub(scores[i], fragment_by_row(maxima)));
    totals = add(totals, scores[i]);
  }
  set(flash->maxima, maxima);
  set(flash->totals, mad(flash->totals, shrink, across_columns(KIR_ADD, totals)));
  for (uint32_t i = 0; i < 4 * flash->chunks; i++)
    set(flash->sums[i],
        fragment_sum(flash->target, mul(fragment_values(value_of(flash->sums[i])), fragment_by_row(shrink))));
}

// Sixteen positions' values.
static void sum_values(const Flash *flash, uint32_t step, const Value weights[2]) {
  Value first = pack_quad(weights[0]), second = pack_quad(weights[1]);
  Value left =
      fragment_a(flash->target, vec4(part(first, 0), part(second, 0), part(first, 1), part(second, 1)));
  for (uint32_t pair = 0; pair < 2 * flash->chunks; pair++) {
    Value run = load(flash->values, (step * 2 * flash->chunks + pair) * 32);
    for (uint32_t half = 0; half < 2; half++) {
      Variable sum = flash->sums[2 * pair + half];
      set(sum,
          fragment_multiply(flash->target, left, fragment_of_run(flash->target, run, half), value_of(sum)));
    }
  }
}

static void finish(const Flash *flash) {
  uint32_t width = 2 * flash->run.lanes;
  Value totals = lanes_reduce(KIR_ADD, 4, value_of(flash->totals));
  for (uint32_t half = 0; half < 2; half++) {
    QueryRow row = flash->rows[half];
    Value scale = quot(
        1.0, attention_total(&flash->attention, row.head, part(flash->maxima, half), part(totals, half)));
    KIR_IF (row.live) {
      for (uint32_t first = 0, run = 0; first < 4 * flash->chunks; first += width, run++) {
        for (uint32_t column = 0; column < 2; column++) {
          Value pairs[4];
          for (uint32_t i = 0; i < width; i += 2)
            pairs[i / 2] = mul(vec2(part(flash->sums[first + i], 2 * half + column),
                                    part(flash->sums[first + i + 1], 2 * half + column)),
                               scale);
          attention_store_pairs(&flash->attention, &row, mad(flash->t, 2, run * 8 + column), pairs,
                                width / 2);
        }
      }
    }
  }
}

Launch attention_fragments_kernel(Arena *arena, const KernelSpec *spec) {
  AttentionPlan plan = attention_plan(spec);
  kir_begin(arena, plan.threads);
  Value lane = built_in(KIR_LANE, 32);
  Flash flash = {attention_of(spec, plan),
                 .target = spec->env->target,
                 .chunks = spec->attention.head_stride / 32,
                 .run = spec->attention.head_stride % 64 ? U32X2 : U32X4,
                 .subgroups = plan.threads / 32,
                 .subgroup = built_in(KIR_SUBGROUP, plan.threads / 32),
                 .lane = lane,
                 .g = quot(lane, 4),
                 .t = rem(lane, 4)};
  flash.task = attention_group_task(&flash.attention);
  flash.queries = VALUES(2 * flash.chunks);
  flash.keys = advance(shared_array(U32X4, plan.block * 4 * flash.chunks), lane);
  flash.values = advance(shared_array(U32X4, plan.block * 4 * flash.chunks), lane);
  return_if(negation(flash.task.active));

  Incoming incoming = incoming_of(&flash);
  fetch_block(&flash, &incoming, flash.task.first);

  for (uint32_t half = 0; half < 2; half++)
    flash.rows[half] =
        query_row(&flash.attention, &flash.task, mad(flash.subgroup, 16, add(flash.g, 8 * half)));
  load_queries(&flash);
  flash.maxima = variable(filled(F32X2, LEAST_MAXIMUM));
  flash.totals = variable(filled(F32X2, 0));
  flash.sums = variables(4 * flash.chunks, fragment_sum(flash.target, filled(F32X4, 0)));
  KIR_FOR (start, flash.task.first, flash.task.end, plan.block) {
    barrier();
    stage_block(&flash, &incoming);
    barrier();
    fetch_block(&flash, &incoming, add(start, plan.block));
    Value *scores = VALUES(plan.block / 8);
    for (uint32_t i = 0; i < plan.block / 8; i++) scores[i] = score(&flash, start, i);
    update_softmax(&flash, scores, plan.block / 8);
    for (uint32_t i = 0; i < plan.block / 16; i++) sum_values(&flash, i, &scores[2 * i]);
  }
  finish(&flash);
  return attention_launch(&flash.attention);
}
