#include "compiler/kernels/matvec.h"

#include "compiler/kernels/fragment.h"
#include "compiler/kernels/overlap.h"

static const Target *target_of(const Matvec *matvec) { return matvec->projection->env->target; }

// With a `height` under STRIP_ROWS, several workgroups share the same strips.
static Matvec matvec_of_rows(const Projection *projection, uint32_t rows, uint32_t threads, uint32_t strips,
                             uint32_t height, Value group) {
  uint32_t team_size = TILE_UNITS * height / STRIP_ROWS, parts = STRIP_ROWS / height;
  Matvec matvec = {projection, rows, threads, strips, .teams = threads / team_size, .height = height};
  matvec.turns = divide_up(projection->matrix.tiles, matvec.teams);
  matvec.thread = thread_index(target_of(&matvec), threads);
  matvec.team = quot(matvec.thread, team_size);
  matvec.lane = rem(matvec.thread, team_size);
  matvec.first_strip = mul(quot(group, parts), strips);
  matvec.first_pair = mul(rem(group, parts), height / 2);
  return matvec;
}

Matvec matvec_of(const Projection *projection, uint32_t rows, uint32_t threads, uint32_t strips,
                 Value group) {
  return matvec_of_rows(projection, rows, threads, strips, STRIP_ROWS, group);
}

void matvec_begin(Matvec *matvec) {
  uint32_t quads = matvec->strips * matvec->height / 4;
  Value own = mul(rem(matvec->thread, quads), 4), strip = add(matvec->first_strip, quot(own, matvec->height));
  Value row = mad(strip, STRIP_ROWS, mad(matvec->first_pair, 2, rem(own, matvec->height)));
  matvec->quad = quad_prepare(matvec->projection, quot(matvec->thread, quads), row);

  bool fragments = uses_fragments(target_of(matvec));
  uint32_t copies = fragments ? 1 : matvec->rows;
  matvec->sums = variables(matvec->strips * copies, filled(fragments ? F32X4 : F32X2, 0));
  matvec->squares = variable(0.0);
}

Value matvec_tile(const Matvec *matvec, Value turn) { return mad(turn, matvec->teams, matvec->team); }

Unit matvec_load(const Matvec *matvec, uint32_t strip, Value turn) {
  // If workgroups have all their strips or none, one bound serves, and the addresses differ by constants.
  uint32_t count = matvec->projection->matrix.strips;
  Value first =
      count % matvec->strips ? matvec->first_strip : min(matvec->first_strip, count - matvec->strips);
  return projection_load(matvec->projection, add(first, strip), matvec_tile(matvec, turn),
                         mad(matvec->first_pair, 4, matvec->lane));
}

// The teams' partial sums. Without shuffles, each of a team's four columns of lanes has its own slot.
typedef struct {
  uint32_t slots;
  Array sums;    // f32x2 [slot][row][strip][height / 2]
  Array squares; // f32 [slot][row]
} Partials;

static uint32_t partial_slots(const Target *target, uint32_t teams) {
  return teams * (target->subgroup_size ? 1 : 4);
}

static void store_pair(const Matvec *matvec, const Partials *partials, Value slot, Value row, uint32_t strip,
                       Value pair) {
  Value index = mad(mad(slot, matvec->rows, row), matvec->strips, strip);
  store(partials->sums, mad(index, matvec->height / 2, quot(matvec->lane, 4)), pair);
}

static void deposit_scalars(const Matvec *matvec, const Partials *partials) {
  bool shuffles = target_of(matvec)->subgroup_size;
  Value column = rem(matvec->lane, 4), slot = shuffles ? matvec->team : mad(matvec->team, 4, column);
  Value writes = shuffles ? eq(column, 0) : truth(true);
  for (uint32_t row = 0; row < matvec->rows; row++) {
    Value *pairs = VALUES(matvec->strips);
    for (uint32_t strip = 0; strip < matvec->strips; strip++) {
      pairs[strip] = value_of(matvec->sums[strip * matvec->rows + row]);
      if (shuffles) pairs[strip] = lanes_reduce(KIR_ADD, 4, pairs[strip]);
    }
    KIR_IF (writes) {
      for (uint32_t strip = 0; strip < matvec->strips; strip++)
        store_pair(matvec, partials, slot, value_of(row), strip, pairs[strip]);
    }
  }
  if (!matvec->projection->norm) return;
  Value squares = lanes_reduce(KIR_ADD, shuffles ? 4 : 1, value_of(matvec->squares)),
        row = quot(matvec->lane, 4);
  KIR_IF (both(writes, lt(row, matvec->rows)))
    store(partials->squares, mad(slot, matvec->rows, row), squares);
}

// One row is spread over a fragment's eight columns, which have to be added up. Eight rows are a column each.
static void deposit_fragments(const Matvec *matvec, const Partials *partials) {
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
        store_pair(matvec, partials, matvec->team, row, strip, pairs[2 * strip + i]);
    }
  }
  Value row = quot(matvec->lane, 4);
  if (matvec->projection->norm)
    KIR_IF (both(eq(column, 0), lt(row, matvec->rows))) {
      store(partials->squares, mad(matvec->team, matvec->rows, row), matvec->squares);
    }
}

// Adds `count` elements as a tree, which is shorter to wait for than a chain.
static Value sum_slots(Array array, uint32_t count, uint32_t stride) {
  if (count == 1) return load(array, 0);
  uint32_t half = count / 2;
  return add(sum_slots(array, half, stride), sum_slots(advance(array, half * stride), count - half, stride));
}

// Many slots are first added into a few, by as many invocations as there are.
static void fold_slots(const Matvec *matvec, Partials *partials, uint32_t pairs) {
  enum { FEW = 8 };
  if (partials->slots <= 2 * FEW) return;
  const struct {
    Array array;
    uint32_t length;
  } parts[] = {{partials->sums, FEW * pairs}, {partials->squares, FEW * matvec->rows}};
  for (size_t i = 0; i < (matvec->projection->norm ? 2U : 1U); i++) {
    KIR_FOR (index, matvec->thread, parts[i].length, matvec->threads)
      store(parts[i].array, index,
            sum_slots(advance(parts[i].array, index), partials->slots / FEW, parts[i].length));
  }
  partials->slots = FEW;
  barrier();
}

static Value inverse_rms(const Projection *projection, Value sum_of_squares) {
  const Formula *norm = projection->norm;
  return rsqrt_of(mad(sum_of_squares, 1.0 / norm->blocks.items->layout.width, norm->norm_epsilon));
}

void matvec_finish(const Matvec *matvec) {
  uint32_t quads = matvec->rows * matvec->strips * matvec->height / 4;
  Partials partials = {partial_slots(target_of(matvec), matvec->teams)};
  partials.sums = shared_array(F32X2, partials.slots * quads * 2);
  partials.squares = shared_array(F32, partials.slots * matvec->rows);
  if (uses_fragments(target_of(matvec)))
    deposit_fragments(matvec, &partials);
  else
    deposit_scalars(matvec, &partials);
  barrier();
  fold_slots(matvec, &partials, quads * 2);
  KIR_IF (lt(matvec->thread, quads)) {
    Value low = sum_slots(advance(partials.sums, mul(matvec->thread, 2)), partials.slots, quads * 2);
    Value high = sum_slots(advance(partials.sums, mad(matvec->thread, 2, 1)), partials.slots, quads * 2);
    Value sums = vec4(part(low, 0), part(low, 1), part(high, 0), part(high, 1));
    Value squares = sum_slots(advance(partials.squares, matvec->quad.token), partials.slots, matvec->rows);
    if (matvec->projection->norm) sums = mul(sums, inverse_rms(matvec->projection, squares));
    quad_finish(matvec->projection, &matvec->quad, sums);
  }
}

typedef struct {
  uint32_t threads, strips, height, batch; // `batch` is the turns whose loads are in flight together
} MatvecPlan;

static uint32_t strips_with_room(const Target *target, uint32_t threads, uint32_t rows) {
  uint32_t slot_bytes = partial_slots(target, threads / TILE_UNITS) * rows * 4;
  return (target->shared_kib * 1024 / slot_bytes - 1) / STRIP_ROWS;
}

// Scalar arithmetic spends much on loading inputs. A workgroup that takes a few rows from each of more strips
// uses them more often; but its teams are smaller, and there have to be tiles for them all.
static uint32_t choose_height(const KernelSpec *spec, uint32_t threads) {
  uint32_t height = STRIP_ROWS, tiles = spec->matrix.tiles;
  if (spec->rows > 1 || uses_fragments(spec->env->target)) return height;
  for (uint32_t teams = 2 * threads / TILE_UNITS; height > 4 && round_up(tiles, teams) <= tiles + tiles / 7;
       teams *= 2)
    height /= 2;
  return height;
}

static MatvecPlan plan_matvec(const KernelSpec *spec) {
  enum { NARROW_TILES = 8 };
  const Target *target = spec->env->target;
  bool many = spec->rows > 1, scalar_rows = many && !uses_fragments(target);
  uint32_t registers = many ? target->rows_registers : target->matvec_registers;
  bool is_head = spec->matrix.is_head;
  MatvecPlan plan = {is_head ? target->head_threads : many ? target->rows_threads : target->matvec_threads};
  plan.height = choose_height(spec, plan.threads);
  uint32_t parts = STRIP_ROWS / plan.height;
  plan.strips = divide_up(spec->matrix.strips * parts * larger(spec->experts.routing.chosen, 1),
                          many ? target->rows_groups : target->matvec_groups);
  if (is_head) {
    // More rows make the input the larger load, and few columns the launch, so a workgroup takes more strips.
    plan.strips = target->head_strips * parts * (many || spec->matrix.tiles <= NARROW_TILES ? 2 : 1);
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

  uint32_t turns = divide_up(spec->matrix.tiles, plan.threads * parts / TILE_UNITS);
  uint32_t most = scalar_rows ? 1 : larger(units / plan.strips, 1);
  plan.batch = divide_up(turns, divide_up(turns, most));
  return plan;
}

static Unit *load_batch(const Matvec *matvec, Value first_turn, uint32_t turns) {
  Unit *units = NEW(kir_arena(), Unit, matvec->strips * turns);
  for (uint32_t i = 0; i < matvec->strips * turns; i++)
    units[i] = matvec_load(matvec, i / turns, add(first_turn, i % turns));
  return units;
}

static void add_batch(const Matvec *matvec, Value first_turn, uint32_t turns, const Unit *units) {
  if (uses_fragments(target_of(matvec)))
    matvec_add_with_fragments(matvec, first_turn, turns, units);
  else
    matvec_add_with_scalars(matvec, first_turn, turns, units);
}

Launch matvec_kernel(Arena *arena, const KernelSpec *spec) {
  MatvecPlan plan = plan_matvec(spec);
  uint32_t groups = divide_up(spec->matrix.strips, plan.strips) * (STRIP_ROWS / plan.height);
  kir_begin(arena, plan.threads);
  Projection projection = projection_of(spec);
  if (projection_has_experts(&projection)) return_if(eq(projection.step.rows, 0));
  Matvec matvec = matvec_of_rows(&projection, spec->rows, plan.threads, plan.strips, plan.height,
                                 built_in(KIR_GROUP_X, groups));
  // Which expert's weights to load is itself an input.
  bool loads_early = may_overlap(spec) && groups <= OVERLAP_GROUPS && !projection_has_experts(&projection);
  uint32_t early_turns = loads_early ? plan.batch : 0;
  if (loads_early) projection.weight_access = KIR_READ_WRITE; // or drivers move the loads past the wait
  const Unit *early = load_batch(&matvec, value_of(0), early_turns);
  if (loads_early) await_inputs();
  matvec_begin(&matvec);
  if (loads_early) add_batch(&matvec, value_of(0), early_turns, early);
  if (early_turns < matvec.turns)
    KIR_FOR (turn, early_turns, matvec.turns, plan.batch)
      add_batch(&matvec, turn, plan.batch, load_batch(&matvec, turn, plan.batch));
  matvec_finish(&matvec);
  return (Launch){kir_end(), {groups, 1, group_count(spec)}};
}
