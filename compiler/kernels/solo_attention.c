// Attention in which an invocation owns a few whole rows, and takes the positions one at a time.
#include "compiler/kernels/solo.h"

#include "runtime/embedded/core/pack_variant.h"

enum { MOST_SUMS = 256 }; // of an invocation; more rows would save loads, but take longer to compile

typedef struct {
  Attention attention;
  AttentionTask task;
  uint32_t rows, quads; // of an invocation, and of a head
  Value first_row;      // in the tile
  Value *queries;       // f32x4 [row][quad]
  Variable *maxima, *totals, *sums;
} Solo;

AttentionPlan solo_attention_plan(const AttentionShape *shape) {
  uint32_t group = shape->heads / shape->kv_heads;
  uint32_t shares = divide_up(group, larger(MOST_SUMS / shape->head_stride, 1));
  return (AttentionPlan){solo_attention_kernel, SOLO_THREADS, SOLO_THREADS * divide_up(group, shares), 1};
}

uint32_t solo_attention_splits(const KernelEnv *env) { return divide_up(env->context, PACK_CPU_POSITIONS); }

static QueryRow own_row(const Solo *solo, Value row) {
  return query_row(&solo->attention, &solo->task, add(solo->first_row, row));
}

static void unpack_quads(Value run, Value quads[2]) {
  for (uint32_t half = 0; half < 2; half++) quads[half] = unpack_run(run, half);
}

static void load_query(const Solo *solo, const QueryRow *row, Value *quads) {
  Array head = query_array(&solo->attention, U32X4, row);
  for (uint32_t i = 0; i < solo->quads; i += 2) unpack_quads(load(head, i / 2), &quads[i]);
}

static void load_head(const Solo *solo, CacheHead head, Value *quads) {
  for (uint32_t i = 0; i < solo->quads; i += 2) unpack_quads(cache_load(head, value_of(i / 2)), &quads[i]);
}

static void begin_rows(Solo *solo) {
  solo->queries = VALUES(solo->rows * solo->quads);
  solo->sums = VARIABLES(solo->rows * solo->quads);
  solo->maxima = VARIABLES(solo->rows);
  solo->totals = VARIABLES(solo->rows);
  for (uint32_t row = 0; row < solo->rows; row++) {
    QueryRow query = own_row(solo, value_of(row));
    load_query(solo, &query, &solo->queries[row * solo->quads]);
    solo->maxima[row] = variable(LEAST_MAXIMUM);
    solo->totals[row] = variable(0.0);
  }
  for (uint32_t i = 0; i < solo->rows * solo->quads; i++) solo->sums[i] = variable(filled(F32X4, 0));
}

static void attend(const Solo *solo, uint32_t row, Value position, const Value *key, const Value *value) {
  const Value *query = &solo->queries[row * solo->quads];
  const Variable *sums = &solo->sums[row * solo->quads];
  Value dots = mul(query[0], key[0]);
  for (uint32_t i = 1; i < solo->quads; i++) dots = mad(query[i], key[i], dots);
  Value score =
      attention_scores(&solo->attention, sum_of_parts(dots), position, own_row(solo, value_of(row)).position);
  Value maximum = max(solo->maxima[row], score);
  Value shrink = exp2_of(sub(solo->maxima[row], maximum)), weight = exp2_of(sub(score, maximum));
  set(solo->maxima[row], maximum);
  set(solo->totals[row], mad(solo->totals[row], shrink, weight));
  for (uint32_t i = 0; i < solo->quads; i++) set(sums[i], mad(value[i], weight, mul(sums[i], shrink)));
}

static void finish(const Solo *solo) {
  KIR_FOR (quad, 0, solo->quads, 1) {
    for (uint32_t row = 0; row < solo->rows; row++) {
      QueryRow query = own_row(solo, value_of(row));
      attention_store_sums(&solo->attention, &solo->task, &query, quad,
                           value_at(&solo->sums[row * solo->quads], solo->quads, quad),
                           value_of(solo->maxima[row]), value_of(solo->totals[row]));
    }
  }
}

Launch solo_attention_kernel(Arena *arena, const KernelSpec *spec) {
  AttentionPlan plan = attention_plan(spec);
  kir_begin(arena, plan.threads);
  Solo solo = {attention_of(spec, plan), .rows = plan.tile_rows / plan.threads,
               .quads = spec->attention.head_stride / 4};
  // With the count read at run time, decode and prefill have one kernel to compile between them.
  Step all = spec->env->row_table ? solo.attention.step : step_load(spec->env, MATVEC_ROWS);
  solo.attention.step.rows = choose(eq(mode_parameter(), 1), 1, all.rows);
  solo.attention.step.position = step_position(all, sub(all.rows, solo.attention.step.rows));
  solo.task = attention_group_task(&solo.attention);
  solo.first_row = mul(built_in(KIR_THREAD, plan.threads), solo.rows);
  return_if(negation(both(solo.task.active, own_row(&solo, value_of(0)).live)));

  begin_rows(&solo);
  KIR_FOR (position, solo.task.first, solo.task.end, 1) {
    Value *key = VALUES(solo.quads), *value = VALUES(solo.quads);
    load_head(&solo, key_head(&solo.attention, &solo.task, U32X4, position), key);
    load_head(&solo, value_head(&solo.attention, &solo.task, U32X4, position), value);
    for (uint32_t row = 0; row < solo.rows; row++) attend(&solo, row, position, key, value);
  }
  finish(&solo);
  return attention_launch(&solo.attention);
}
