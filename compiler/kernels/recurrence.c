#include "compiler/kernels/recurrence.h"

#include "compiler/kernels/activation.h"

enum {
  THREADS = 128,
  LARGEST_TEAM = 8,
  PERIODS = RECURRENCE_REWIND / RECURRENCE_PERIOD + 1,
  REPEATED_AT_ONCE = 4, // updates, whose loads then overlap
};

// In quads, a period is the cell, [quad][column], and then a record for each position and head: the key, and
// after it the decay and each column's change.
static uint32_t cell_quads(uint32_t columns, uint32_t key_size) {
  return columns * round_up(key_size / 4, LARGEST_TEAM);
}

static uint32_t record_quads(uint32_t key_size, uint32_t value_size) {
  return key_size / 4 + divide_up(1 + value_size, 4);
}

StateShape recurrence_state_shape(const State *cell) {
  uint32_t records = RECURRENCE_PERIOD * cell->heads * record_quads(cell->head_size, cell->columns);
  return (StateShape){16 * (cell_quads(cell->heads * cell->columns, cell->head_size) + records), PERIODS};
}

// A team of invocations has a column. Each has every `team`-th quad of it, as its items.
typedef struct {
  const KernelEnv *env;
  const RecurrenceSpec *spec;
  StateAddress state;
  Step step;
  Value first_row; // of the step's tokens in the activations
  uint32_t columns, team, items;
  Value column, head, key_head, lane;
  Value is_real; // and not a team past the last column
  Variable *cell;
} Column;

// Without subgroups, sums go through workgroup memory, which on a CPU costs more than registers do.
static uint32_t team_size(const Target *target) {
  return target->solo_rows ? 1 : target->subgroup_size ? smaller(target->subgroup_size, LARGEST_TEAM) : 4;
}

static Array period_of(const Column *c, uint32_t lanes, Value position) {
  return state_row(c->state, KIR_READ_WRITE, floats(lanes), c->step, quot(position, RECURRENCE_PERIOD));
}

static Array saved_item(const Column *c, Value position, uint32_t item) {
  return advance(at(rows_of(period_of(c, 4, position), c->columns, c->team), item, c->column), c->lane);
}

static Array record_of(const Column *c, uint32_t lanes, Value position) {
  RecurrenceShape shape = c->spec->shape;
  Value record = mad(rem(position, RECURRENCE_PERIOD), shape.value_heads, c->head);
  Value quad =
      mad(record, record_quads(shape.key_size, shape.value_size), cell_quads(c->columns, shape.key_size));
  return advance(period_of(c, lanes, position), mul(quad, 4 / lanes));
}

static Array recorded_decay(const Column *c, Value position) {
  return advance(record_of(c, 1, position), c->spec->shape.key_size);
}

static Array recorded_change(const Column *c, Value position) {
  return advance(recorded_decay(c, position), add(rem(c->column, c->spec->shape.value_size), 1));
}

static Value quad_of(const Column *c, uint32_t item) {
  return min(add(c->lane, item * c->team), c->spec->shape.key_size / 4 - 1);
}

static Value has_item(const Column *c, uint32_t item) {
  return lt(add(c->lane, item * c->team), c->spec->shape.key_size / 4);
}

static Value input(const Column *c, uint32_t activation, uint32_t lanes, Value token, Value place) {
  return activation_load(c->env, activation, KIR_READ_ONLY, lanes, add(c->first_row, token), place);
}

static Value query_or_key(const Column *c, bool is_key, Value token, uint32_t item) {
  RecurrenceShape shape = c->spec->shape;
  Value place = mad(add(c->key_head, is_key ? shape.key_heads : 0), shape.key_size, mul(quad_of(c, item), 4));
  return choose(has_item(c, item), input(c, c->spec->qkv, 4, token, place), 0);
}

static void update(const Column *c, Value decay, const Value *key, Value change) {
  for (uint32_t i = 0; i < c->items; i++) set(c->cell[i], mad(key[i], change, mul(c->cell[i], decay)));
}

static void restore_cell(Column *c) {
  Value end = step_position(c->step, value_of(0)), start = sub(end, rem(end, RECURRENCE_PERIOD));
  c->cell = variables(c->items, filled(F32X4, 0));
  KIR_IF (gt(start, 0))
    for (uint32_t i = 0; i < c->items; i++) set(c->cell[i], load(saved_item(c, start, i), 0));
  uint32_t at_once = c->team == LARGEST_TEAM ? REPEATED_AT_ONCE : 1;
  KIR_FOR (first, start, end, at_once) {
    for (uint32_t j = 0; j < at_once; j++) {
      Value is_past = lt(add(first, j), end), position = min(add(first, j), sub(end, 1)),
            *key = VALUES(c->items);
      for (uint32_t i = 0; i < c->items; i++)
        key[i] = choose(has_item(c, i), load(record_of(c, 4, position), quad_of(c, i)), 0);
      update(c, choose(is_past, load(recorded_decay(c, position), 0), 1.0), key,
             choose(is_past, load(recorded_change(c, position), 0), 0.0));
    }
  }
}

// The column times x, and the inverse of the length of x.
static Value measure(const Column *c, const Value *x) {
  Value product = filled(F32X4, 0), squares = product;
  for (uint32_t i = 0; i < c->items; i++) {
    product = mad(c->cell[i], x[i], product);
    squares = mad(x[i], x[i], squares);
  }
  Value sums = team_sum(c->env->target, THREADS, c->team, vec2(sum_of_parts(product), sum_of_parts(squares)));
  return vec2(part(sums, 0), rsqrt_of(add(part(sums, 1), RECURRENCE_EPSILON)));
}

// Whether the ring still has the period of this position after the step.
static Value is_kept(const Column *c, Value position) {
  Value end = add(step_position(c->step, value_of(0)), c->step.rows);
  return lt(quot(end, RECURRENCE_PERIOD), add(quot(position, RECURRENCE_PERIOD), PERIODS));
}

static void take_token(const Column *c, Value token) {
  const RecurrenceSpec *spec = c->spec;
  Value *query = VALUES(c->items), *key = VALUES(c->items);
  for (uint32_t i = 0; i < c->items; i++) {
    query[i] = query_or_key(c, false, token, i);
    key[i] = query_or_key(c, true, token, i);
  }
  Value value =
      input(c, spec->qkv, 1, token, add(c->column, 2 * spec->shape.key_heads * spec->shape.key_size));
  Value decay = input(c, spec->decay, 1, token, c->head), rate = input(c, spec->rate, 1, token, c->head);
  Value recalled = measure(c, key), inverse = part(recalled, 1);
  Value change = mul(sub(value, mul(part(recalled, 0), mul(decay, inverse))), mul(rate, inverse));
  update(c, decay, key, change);
  Value answer = measure(c, query), position = step_position(c->step, token), next = add(position, 1);
  KIR_IF (both(c->is_real, eq(c->lane, 0))) {
    activation_store(c->env, spec->output, add(c->first_row, token), c->column,
                     mul(part(answer, 0), part(answer, 1)));
    KIR_IF (is_kept(c, position)) store(recorded_change(c, position), 0, change);
  }
  KIR_IF (both(c->is_real, both(eq(rem(next, RECURRENCE_PERIOD), 0), is_kept(c, next))))
    for (uint32_t i = 0; i < c->items; i++) store(saved_item(c, next, i), 0, c->cell[i]);
}

// A head's columns share out the tokens.
static void store_history(const Column *c) {
  uint32_t size = c->spec->shape.value_size;
  KIR_FOR (token, rem(c->column, size), c->step.rows, size) {
    Value position = step_position(c->step, token);
    KIR_IF (both(c->is_real, is_kept(c, position))) {
      for (uint32_t i = 0; i < c->items; i++)
        KIR_IF (has_item(c, i))
          store(record_of(c, 4, position), quad_of(c, i), query_or_key(c, true, token, i));
      KIR_IF (eq(c->lane, 0))
        store(recorded_decay(c, position), 0, input(c, c->spec->decay, 1, token, c->head));
    }
  }
}

Launch recurrence_kernel(Arena *arena, const KernelSpec *spec) {
  RecurrenceShape shape = spec->recurrence->shape;
  uint32_t columns = shape.value_heads * shape.value_size, team = team_size(spec->env->target),
           groups = divide_up(columns, THREADS / team);
  kir_begin(arena, THREADS);
  Column c = {spec->env,
              spec->recurrence,
              {spec->state, parameter(PARAMETER_STATE)},
              step_of(spec),
              value_of(0),
              columns,
              team,
              divide_up(shape.key_size / 4, team)};
  uint32_t sequences = c.step.row_table ? spec->rows : 1;
  if (c.step.row_table) {
    c.first_row = built_in(KIR_GROUP_Y, sequences);
    return_if(ge(c.first_row, c.step.rows));
    c.step = step_alone(c.step, c.first_row);
  }
  Value thread = thread_index(spec->env->target, THREADS);
  Value column = mad(built_in(KIR_GROUP_X, groups), THREADS / team, quot(thread, team));
  c.is_real = lt(column, columns);
  c.column = min(column, columns - 1);
  c.lane = rem(thread, team);
  c.head = quot(c.column, shape.value_size);
  c.key_head =
      shape.is_tiled ? rem(c.head, shape.key_heads) : quot(c.head, shape.value_heads / shape.key_heads);
  if (spec->stores != STORES_ONLY_HISTORY) {
    restore_cell(&c);
    KIR_FOR (token, 0, c.step.rows, 1) take_token(&c, token);
  }
  if (spec->stores != STORES_BUT_HISTORY) store_history(&c);
  return (Launch){kir_end(), {groups, sequences, 1}};
}
