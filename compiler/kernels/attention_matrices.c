// Flash attention on cooperative matrices of unknown layout. Each subgroup owns one matrix's worth of rows.
// Scores go through workgroup memory, where a few lanes share each row's softmax.
#include "compiler/kernels/attention.h"

typedef struct {
  Attention attention;
  AttentionTask task;
  uint32_t m, n, k, runs; // `runs` of eight f16 in a head
  Value thread, lane, first_row;
  Value row;     // among the subgroup's, whose softmax this lane has a share in
  Array block;   // f16x8 [position][runs + 1]: queries at first, then keys or values
  Array scores;  // f32x4 [row][block / 4 + 1], from this subgroup's first row
  Array weights; // f16x8 [row][block / 8 + 1], likewise
  Array factors; // f32x4 [row][n / 4], likewise: one number repeated along each row
  uint32_t score_stride, weight_stride;
  Variable *queries, *sums, maximum, total;
} Flash;

typedef Value RunLoader(const Flash *flash, Value row, Value run);

static Value load_query(const Flash *flash, Value row, Value run) {
  QueryRow query = query_row(&flash->attention, &flash->task, row);
  return load(query_array(&flash->attention, U32X4, &query), run);
}

static Value load_key(const Flash *flash, Value row, Value run) {
  return cache_load(key_head(&flash->attention, &flash->task, U32X4, row), run);
}

static Value load_value(const Flash *flash, Value row, Value run) {
  return cache_load(value_head(&flash->attention, &flash->task, U32X4, row), run);
}

static void stage(const Flash *flash, RunLoader *load_run, Value first_row) {
  uint32_t count = flash->attention.plan.block * flash->runs, threads = flash->attention.plan.threads;
  Value *words = VALUES(divide_up(count, threads));
  for (uint32_t turn = 0; turn * threads < count; turn++) {
    Value index = add(flash->thread, turn * threads);
    words[turn] = load_run(flash, add(first_row, quot(index, flash->runs)), rem(index, flash->runs));
  }
  barrier();
  for (uint32_t turn = 0; turn * threads < count; turn++) {
    Value index = add(flash->thread, turn * threads);
    KIR_IF (lt(index, count)) store(flash->block, add(index, quot(index, flash->runs)), words[turn]);
  }
  barrier();
}

static Value block_matrix(const Flash *flash, KirType type, Value row, uint32_t column, MatrixOrder order) {
  return matrix_load(type, advance(flash->block, mad(row, flash->runs + 1, column / 8)), flash->runs + 1,
                     order);
}

static void load_queries(const Flash *flash) {
  uint32_t block = flash->attention.plan.block;
  KirType type = matrix_type(KIR_MATRIX_A, flash->m, flash->k);
  for (uint32_t i = 0; i < flash->runs * 8 / flash->k; i++) flash->queries[i] = variable(filled(type, 0));
  KIR_FOR (first, 0, flash->attention.plan.tile_rows, block) {
    stage(flash, load_query, first);
    Value row = sub(flash->first_row, first);
    KIR_IF (lt(row, block)) {
      for (uint32_t i = 0; i < flash->runs * 8 / flash->k; i++)
        set(flash->queries[i], block_matrix(flash, type, row, i * flash->k, ROW_MAJOR));
    }
  }
}

static KirType sum_type(const Flash *flash) { return matrix_type(KIR_MATRIX_SUM, flash->m, flash->n); }

static KirType right_type(const Flash *flash) { return matrix_type(KIR_MATRIX_B, flash->k, flash->n); }

static void score(const Flash *flash) {
  for (uint32_t position = 0; position < flash->attention.plan.block; position += flash->n) {
    // Each has its own zeros, since Mesa overwrites a product's first sum when it splits it along K.
    Value scores = value_of(variable(filled(sum_type(flash), 0)));
    for (uint32_t i = 0; i < flash->runs * 8 / flash->k; i++) {
      Value keys = block_matrix(flash, right_type(flash), value_of(position), i * flash->k, COLUMN_MAJOR);
      scores = matrix_multiply_add(value_of(flash->queries[i]), keys, scores);
    }
    matrix_store(scores, advance(flash->scores, position / 4), flash->score_stride, ROW_MAJOR);
  }
}

// The lanes of a row are `m` apart. Any beyond these repeat the others' work.
static uint32_t row_lanes(const Flash *flash) {
  return smaller(flash->attention.env->target->subgroup_size / flash->m, flash->attention.plan.block / 8);
}

static Value reduce_row(const Flash *flash, KirOp op, Value value) {
  for (uint32_t lanes = 1; lanes < row_lanes(flash); lanes *= 2)
    value = kir_binary(op, value, shuffle_xor(value, lanes * flash->m));
  return value;
}

static void update_softmax(const Flash *flash, const QueryRow *row, Value start) {
  uint32_t quads = flash->attention.plan.block / 4 / row_lanes(flash);
  Value first = mul(rem(quot(flash->lane, flash->m), row_lanes(flash)), quads);
  Value *scores = VALUES(quads), maxima = mul(filled(F32X4, 1), flash->maximum);
  for (uint32_t i = 0; i < quads; i++) {
    Value quad = add(first, i), positions = add(mad(quad, 4, start), vec4(0, 1, 2, 3));
    scores[i] =
        attention_scores(&flash->attention, load(flash->scores, mad(flash->row, flash->score_stride, quad)),
                         positions, row->position);
    maxima = max(maxima, scores[i]);
  }
  Value maximum = reduce_row(
      flash, KIR_MAX, max(max(part(maxima, 0), part(maxima, 1)), max(part(maxima, 2), part(maxima, 3))));
  Value shrink = exp2_of(sub(flash->maximum, maximum)), totals = filled(F32X4, 0);
  Value stores = lt(flash->lane, flash->m * row_lanes(flash));
  for (uint32_t run = 0; run < quads / 2; run++) {
    Value low = exp2_of(sub(scores[2 * run], maximum)), high = exp2_of(sub(scores[2 * run + 1], maximum));
    totals = add(totals, add(low, high));
    KIR_IF (stores)
      store(flash->weights, mad(flash->row, flash->weight_stride, add(quot(first, 2), run)),
            pack_run(low, high));
  }
  KIR_IF (lt(flash->lane, flash->m)) {
    for (uint32_t i = 0; i < flash->n / 4; i++)
      store(flash->factors, mad(flash->row, flash->n / 4, i), shrink);
  }
  set(flash->total, mad(flash->total, shrink, reduce_row(flash, KIR_ADD, sum_of_parts(totals))));
  set(flash->maximum, maximum);
}

static void sum_values(const Flash *flash) {
  uint32_t steps = flash->attention.plan.block / flash->k;
  Value shrink = matrix_load(sum_type(flash), flash->factors, flash->n / 4, ROW_MAJOR),
        *weights = VALUES(steps);
  for (uint32_t step = 0; step < steps; step++)
    weights[step] =
        matrix_load(matrix_type(KIR_MATRIX_A, flash->m, flash->k),
                    advance(flash->weights, step * flash->k / 8), flash->weight_stride, ROW_MAJOR);
  for (uint32_t i = 0; i < flash->runs * 8 / flash->n; i++) {
    Value sum = mul(flash->sums[i], shrink);
    for (uint32_t step = 0; step < steps; step++) {
      Value values =
          block_matrix(flash, right_type(flash), value_of(step * flash->k), i * flash->n, ROW_MAJOR);
      sum = matrix_multiply_add(weights[step], values, sum);
    }
    set(flash->sums[i], sum);
  }
}

static void finish(const Flash *flash, const QueryRow *row) {
  for (uint32_t i = 0; i < flash->runs * 8 / flash->n; i++) {
    barrier();
    matrix_store(value_of(flash->sums[i]), flash->scores, flash->score_stride, ROW_MAJOR);
    barrier();
    KIR_IF (lt(flash->lane, flash->m)) {
      KIR_FOR (quad, 0, flash->n / 4, 1) {
        Value sums = load(flash->scores, mad(flash->lane, flash->score_stride, quad));
        attention_store_sums(&flash->attention, &flash->task, row, add(quad, i * flash->n / 4), sums,
                             value_of(flash->maximum), value_of(flash->total));
      }
    }
  }
}

static Array own_rows(const Flash *flash, KirType element, uint32_t stride) {
  return advance(shared_array(element, flash->attention.plan.tile_rows * stride),
                 mul(flash->first_row, stride));
}

Launch attention_matrices_kernel(Arena *arena, const KernelSpec *spec) {
  const Target *target = spec->env->target;
  AttentionPlan plan = attention_plan(spec);
  kir_begin(arena, plan.threads);
  Flash flash = {attention_of(spec, plan),
                 .m = target->matrix_m,
                 .n = target->matrix_n,
                 .k = target->matrix_k,
                 .runs = spec->attention.head_stride / 8,
                 .score_stride = plan.block / 4 + 1,
                 .weight_stride = plan.block / 8 + 1};
  flash.task = attention_group_task(&flash.attention);
  flash.thread = thread_index(target, plan.threads);
  flash.lane = built_in(KIR_LANE, target->subgroup_size);
  flash.row = rem(flash.lane, flash.m);
  flash.first_row = mul(built_in(KIR_SUBGROUP, plan.threads / target->subgroup_size), flash.m);
  flash.block = shared_array(U32X4, plan.block * (flash.runs + 1));
  flash.scores = own_rows(&flash, F32X4, flash.score_stride);
  flash.weights = own_rows(&flash, U32X4, flash.weight_stride);
  flash.factors = own_rows(&flash, F32X4, flash.n / 4);
  flash.queries = VARIABLES(flash.runs);
  flash.sums = VARIABLES(flash.runs);
  return_if(negation(flash.task.active));

  QueryRow row = query_row(&flash.attention, &flash.task, add(flash.first_row, flash.row));
  flash.maximum = variable(LEAST_MAXIMUM);
  flash.total = variable(0.0);
  for (uint32_t i = 0; i < flash.runs * 8 / flash.n; i++)
    flash.sums[i] = variable(filled(sum_type(&flash), 0));
  load_queries(&flash);
  KIR_FOR (start, flash.task.first, flash.task.end, plan.block) {
    stage(&flash, load_key, start);
    score(&flash);
    barrier();
    update_softmax(&flash, &row, start);
    stage(&flash, load_value, start);
    sum_values(&flash);
  }
  finish(&flash, &row);
  return attention_launch(&flash.attention);
}
