#include "compiler/kernels/matvec.h"

#include "compiler/kernels/fragment.h"

static const Target *target_of(const Matvec *matvec) { return matvec->projection->env->target; }

Matvec matvec_of(const Projection *projection, uint32_t rows, uint32_t threads, uint32_t strips,
                 Value group) {
  Matvec matvec = {projection, rows, threads, strips, .teams = threads / TILE_UNITS};
  matvec.turns = divide_up(projection->matrix.tiles, matvec.teams);
  matvec.thread = thread_index(target_of(&matvec), threads);
  matvec.team = quot(matvec.thread, TILE_UNITS);
  matvec.lane = rem(matvec.thread, TILE_UNITS);
  matvec.first_strip = mul(group, strips);
  matvec.first_row = value_of(0);
  return matvec;
}

void matvec_begin(Matvec *matvec) {
  uint32_t quads = matvec->strips * STRIP_ROWS / 4;
  Value row = mad(matvec->first_strip, STRIP_ROWS, mul(rem(matvec->thread, quads), 4));
  matvec->quad = quad_prepare(matvec->projection, quot(matvec->thread, quads), row);

  bool fragments = uses_fragments(target_of(matvec));
  uint32_t copies = fragments ? 1 : matvec->rows;
  matvec->sums = variables(matvec->strips * copies, filled(fragments ? F32X4 : F32X2, 0));
  matvec->squares = variables(copies, value_of(0.0));
}

Value matvec_tile(const Matvec *matvec, Value turn) { return mad(turn, matvec->teams, matvec->team); }

Unit matvec_load(const Matvec *matvec, uint32_t strip, Value turn) {
  return projection_load(matvec->projection, add(matvec->first_strip, strip), matvec_tile(matvec, turn),
                         matvec->lane);
}

// Where the teams' results meet. Without shuffles, each of a team's four columns of lanes has its own slot.
typedef struct {
  uint32_t slots;
  Array sums;    // f32x2 [slot][row][strip][8]
  Array squares; // f32 [slot][row]
} Meeting;

static uint32_t meeting_slots(const Target *target, uint32_t threads) {
  return threads / TILE_UNITS * (target->subgroup_size ? 1 : 4);
}

static void store_pair(const Matvec *matvec, const Meeting *meeting, Value slot, Value row, uint32_t strip,
                       Value pair) {
  Value index = mad(mad(slot, matvec->rows, row), matvec->strips, strip);
  store(meeting->sums, mad(index, STRIP_ROWS / 2, quot(matvec->lane, 4)), pair);
}

static void deposit_scalars(const Matvec *matvec, const Meeting *meeting) {
  bool shuffles = target_of(matvec)->subgroup_size;
  Value column = rem(matvec->lane, 4), slot = shuffles ? matvec->team : mad(matvec->team, 4, column);
  Value writes = shuffles ? eq(column, 0) : truth(true);
  for (uint32_t row = 0; row < matvec->rows; row++) {
    Value *pairs = VALUES(matvec->strips);
    for (uint32_t strip = 0; strip < matvec->strips; strip++) {
      pairs[strip] = value_of(matvec->sums[strip * matvec->rows + row]);
      if (shuffles) pairs[strip] = lanes_reduce(KIR_ADD, 4, pairs[strip]);
    }
    Value squares = lanes_reduce(KIR_ADD, shuffles ? 4 : 1, value_of(matvec->squares[row]));
    KIR_IF (writes) {
      for (uint32_t strip = 0; strip < matvec->strips; strip++)
        store_pair(matvec, meeting, slot, value_of(row), strip, pairs[strip]);
      if (projection_has_norm(matvec->projection))
        KIR_IF (lt(matvec->lane, 4)) store(meeting->squares, mad(slot, matvec->rows, row), squares);
    }
  }
}

// One row is spread over a fragment's eight columns, which have to be added up. Eight rows are a column each.
static void deposit_fragments(const Matvec *matvec, const Meeting *meeting) {
  Value column = rem(matvec->lane, 4), *pairs = VALUES(2 * matvec->strips);
  for (uint32_t strip = 0; strip < matvec->strips; strip++) {
    Value sums = value_of(matvec->sums[strip]), *both_rows = &pairs[2 * strip];
    for (uint32_t i = 0; i < 2; i++) both_rows[i] = vec2(part(sums, i), part(sums, i + 2));
    if (matvec->rows == 1) both_rows[0] = lanes_reduce(KIR_ADD, 4, add(both_rows[0], both_rows[1]));
  }
  for (uint32_t i = 0; i < smaller(matvec->rows, 2); i++) {
    Value row = mad(column, 2, i);
    KIR_IF (lt(row, matvec->rows)) {
      for (uint32_t strip = 0; strip < matvec->strips; strip++)
        store_pair(matvec, meeting, matvec->team, row, strip, pairs[2 * strip + i]);
    }
  }
  Value row = quot(matvec->lane, 4);
  if (projection_has_norm(matvec->projection))
    KIR_IF (both(eq(column, 0), lt(row, matvec->rows))) {
      store(meeting->squares, mad(matvec->team, matvec->rows, row), matvec->squares[0]);
    }
}

// Adds `count` elements as a tree, which is shorter to wait for than a chain.
static Value sum_slots(Array array, uint32_t count, uint32_t stride) {
  if (count == 1) return load(array, 0);
  uint32_t half = count / 2;
  return add(sum_slots(array, half, stride), sum_slots(advance(array, half * stride), count - half, stride));
}

void matvec_finish(const Matvec *matvec) {
  uint32_t quads = matvec->rows * matvec->strips * STRIP_ROWS / 4;
  Meeting meeting = {meeting_slots(target_of(matvec), matvec->threads)};
  meeting.sums = shared_array(F32X2, meeting.slots * quads * 2);
  meeting.squares = shared_array(F32, meeting.slots * matvec->rows);
  if (uses_fragments(target_of(matvec)))
    deposit_fragments(matvec, &meeting);
  else
    deposit_scalars(matvec, &meeting);
  barrier();
  KIR_IF (lt(matvec->thread, quads)) {
    Value low = sum_slots(advance(meeting.sums, mul(matvec->thread, 2)), meeting.slots, quads * 2);
    Value high = sum_slots(advance(meeting.sums, mad(matvec->thread, 2, 1)), meeting.slots, quads * 2);
    Value sums = vec4(part(low, 0), part(low, 1), part(high, 0), part(high, 1));
    Value squares = sum_slots(advance(meeting.squares, matvec->quad.token), meeting.slots, matvec->rows);
    if (projection_has_norm(matvec->projection))
      sums = mul(sums, inverse_rms(matvec->projection->env, squares));
    quad_finish(matvec->projection, &matvec->quad, sums);
  }
}

typedef struct {
  uint32_t threads, strips, batch; // `batch` is the turns whose loads are in flight together
} MatvecPlan;

static uint32_t strips_with_room(const Target *target, uint32_t threads, uint32_t rows) {
  uint32_t slot_bytes = meeting_slots(target, threads) * rows * 4;
  return (target->shared_kib * 1024 / slot_bytes - 1) / STRIP_ROWS;
}

static MatvecPlan plan_matvec(const KernelSpec *spec) {
  const Target *target = spec->env->target;
  bool many = spec->rows > 1, scalar_rows = many && !uses_fragments(target);
  uint32_t registers = many ? target->rows_registers : target->matvec_registers;
  MatvecPlan plan = {many ? target->rows_threads : target->matvec_threads,
                     divide_up(spec->matrix.strips, many ? target->rows_groups : target->matvec_groups)};
  if (spec->matrix.kind == STAGE_LOGITS || spec->matrix.kind == STAGE_MARKOV) {
    // More rows make the input the larger load, so a workgroup should use it on more strips.
    plan = (MatvecPlan){target->head_threads,
                        target->head_strips * (many || spec->matrix.kind == STAGE_MARKOV ? 2 : 1)};
    registers = target->matvec_registers;
  }
  uint32_t units = larger(registers / unit_registers(spec->matrix.format), 1);
  plan.strips = larger(smaller(plan.strips, smaller(scalar_rows ? 2 : units, spec->matrix.strips)), 1);
  while (plan.threads / 2 >= larger(target->subgroup_size, 64) &&
         (plan.threads / 2 >= spec->matrix.tiles * TILE_UNITS ||
          (!scalar_rows && strips_with_room(target, plan.threads, spec->rows) < plan.strips)))
    plan.threads /= 2;
  plan.strips = smaller(plan.strips, strips_with_room(target, plan.threads, spec->rows));
  plan.strips = larger(smaller(plan.strips, plan.threads / (spec->rows * STRIP_ROWS / 4)), 1);

  uint32_t turns = divide_up(spec->matrix.tiles, plan.threads / TILE_UNITS);
  uint32_t most = scalar_rows ? 1 : larger(units / plan.strips, 1);
  plan.batch = divide_up(turns, divide_up(turns, most));
  return plan;
}

Launch matvec_kernel(Arena *arena, const KernelSpec *spec) {
  MatvecPlan plan = plan_matvec(spec);
  uint32_t groups = divide_up(spec->matrix.strips, plan.strips);
  kir_begin(arena, plan.threads);
  Projection projection = projection_of(spec);
  Matvec matvec =
      matvec_of(&projection, spec->rows, plan.threads, plan.strips, built_in(KIR_GROUP_X, groups));
  if (spec->from_last_row) matvec.first_row = sub(control_word(CONTROL_ROWS), 1);
  matvec_begin(&matvec);
  KIR_FOR (turn, 0, matvec.turns, plan.batch) {
    Unit *units = NEW(arena, Unit, plan.strips * plan.batch);
    for (uint32_t i = 0; i < plan.strips * plan.batch; i++)
      units[i] = matvec_load(&matvec, i / plan.batch, add(turn, i % plan.batch));
    if (uses_fragments(spec->env->target))
      matvec_add_with_fragments(&matvec, turn, plan.batch, units);
    else
      matvec_add_with_scalars(&matvec, turn, plan.batch, units);
  }
  matvec_finish(&matvec);
  return (Launch){kir_end(), {groups, 1, 1}};
}
