// The GEMM on register fragments. Weights and operands are both stored in the order that the tensor cores
// take, so each subgroup loads its own, and the L1 cache does the sharing: the main loop has no barrier and
// no workgroup memory. When a product has too few tiles to fill the device, subgroups split its columns and
// add up at the end.
#include "compiler/kernels/fragment.h"
#include "compiler/kernels/gemm.h"

typedef struct {
  uint32_t strips, fragments; // a subgroup's tile; a fragment holds eight tokens
  uint32_t side_by_side;      // subgroups with different strips
  uint32_t splits;            // subgroups with the same strips
  uint32_t groups[2];
} Plan;

typedef struct {
  Projection projection;
  Plan plan;
  Value lane, neighbour, split, first_strip, first_token;
  Value *gathered; // with experts: by fragment, where the lane's first run is
  Variable *sums;  // by strip and then fragment
} Gemm;

static Plan plan_gemm(const KernelSpec *spec) {
  const Target *target = spec->env->target;
  uint32_t subgroups = target->gemm_threads / 32;
  Plan plan = {target->gemm_rows / STRIP_ROWS / subgroups, target->gemm_tokens / 8, subgroups, 1};
  while (plan.fragments > 1 && plan.fragments * 4 >= spec->rows) plan.fragments /= 2;
  for (;;) {
    plan.groups[0] = divide_up(spec->rows, plan.fragments * 8);
    plan.groups[1] = divide_up(spec->matrix.strips, plan.strips * plan.side_by_side);
    if (plan.groups[0] * plan.groups[1] * group_count(spec) >= target->gemm_groups) return plan;
    uint32_t parked_bytes = (subgroups - plan.side_by_side / 2) * plan.strips * plan.fragments * 32 * 16;
    if (plan.side_by_side > 1 && 2 * plan.splits <= spec->matrix.tiles &&
        parked_bytes <= target->shared_kib * 1024) {
      plan.side_by_side /= 2;
      plan.splits *= 2;
    } else if (plan.fragments > 2) {
      plan.fragments /= 2;
    } else {
      return plan;
    }
  }
}

static Unit fetch_unit(const Gemm *gemm, uint32_t strip, Value tile) {
  return projection_load(&gemm->projection, add(gemm->first_strip, strip), tile, gemm->lane);
}

// Run `half` of every lane's two, which serves two of a tile's four steps.
static void fetch_runs(const Gemm *gemm, Value tile, uint32_t half, Value *runs) {
  uint32_t tiles = gemm->projection.matrix.tiles;
  Value start = gemm->gathered ? mul(min(tile, tiles - 1), 2 * TILE_UNITS)
                               : mad(mad(quot(gemm->first_token, 8), tiles, min(tile, tiles - 1)),
                                     2 * TILE_UNITS, gemm->lane);
  Array operand = advance(work_array(KIR_READ_ONLY, U32X4, gemm->projection.input), start);
  for (uint32_t fragment = 0; fragment < gemm->plan.fragments; fragment++)
    runs[fragment] = load(
        operand, add(gemm->gathered ? gemm->gathered[fragment] : value_of(fragment * tiles * 2 * TILE_UNITS),
                     half * TILE_UNITS));
}

static Value *gather_inputs(const Gemm *gemm) {
  Value *starts = VALUES(gemm->plan.fragments), token = add(gemm->first_token, quot(gemm->lane, 4));
  for (uint32_t fragment = 0; fragment < gemm->plan.fragments; fragment++)
    starts[fragment] = input_run_index(projection_input(&gemm->projection, add(token, fragment * 8)),
                                       mul(rem(gemm->lane, 4), 2));
  return starts;
}

static void multiply_half(const Gemm *gemm, const Unit *units, const Value *runs, uint32_t half) {
  const Target *target = gemm->projection.env->target;
  for (uint32_t step = 2 * half; step < 2 * half + 2; step++) {
    Value *inputs = VALUES(gemm->plan.fragments);
    for (uint32_t fragment = 0; fragment < gemm->plan.fragments; fragment++)
      inputs[fragment] = fragment_of_run(target, runs[fragment], step % 2);
    for (uint32_t strip = 0; strip < gemm->plan.strips; strip++) {
      Value weights = fragment_of_weights(target, unit_weight_pair, &units[strip], step);
      for (uint32_t fragment = 0; fragment < gemm->plan.fragments; fragment++) {
        Variable sum = gemm->sums[strip * gemm->plan.fragments + fragment];
        set(sum, fragment_multiply(target, weights, inputs[fragment], value_of(sum)));
      }
    }
  }
}

// Weights are loaded a tile ahead, and inputs half a tile ahead.
static void multiply(const Gemm *gemm) {
  uint32_t strips = gemm->plan.strips, fragments = gemm->plan.fragments;
  UnitVariable *carried_units = NEW(kir_arena(), UnitVariable, strips);
  Unit *units = NEW(kir_arena(), Unit, strips), *next_units = NEW(kir_arena(), Unit, strips);
  Variable *carried_runs = VARIABLES(fragments);
  Value *runs = VALUES(fragments), *later_runs = VALUES(fragments), *next_runs = VALUES(fragments);
  fetch_runs(gemm, gemm->split, 0, runs);
  for (uint32_t i = 0; i < strips; i++) carried_units[i] = unit_variable(fetch_unit(gemm, i, gemm->split));
  for (uint32_t i = 0; i < fragments; i++) carried_runs[i] = prefetch_variable(runs[i]);

  KIR_FOR (tile, gemm->split, gemm->projection.matrix.tiles, gemm->plan.splits) {
    Value next = add(tile, gemm->plan.splits);
    for (uint32_t i = 0; i < strips; i++) {
      units[i] = unit_current(&carried_units[i]);
      next_units[i] = fetch_unit(gemm, i, next);
    }
    fetch_runs(gemm, tile, 1, later_runs);
    for (uint32_t i = 0; i < fragments; i++) runs[i] = value_of(carried_runs[i]);
    multiply_half(gemm, units, runs, 0);
    fetch_runs(gemm, next, 0, next_runs);
    multiply_half(gemm, units, later_runs, 1);
    for (uint32_t i = 0; i < strips; i++) unit_set(&carried_units[i], next_units[i]);
    for (uint32_t i = 0; i < fragments; i++) set(carried_runs[i], next_runs[i]);
  }
}

// Leaves the whole sums, as f32x4, with split 0. The other splits exit.
static void gather_splits(const Gemm *gemm, Value *totals) {
  const Plan *plan = &gemm->plan;
  uint32_t count = plan->strips * plan->fragments, per_split = plan->side_by_side * count * 32;
  for (uint32_t i = 0; i < count; i++) totals[i] = fragment_values(value_of(gemm->sums[i]));
  if (plan->splits == 1) return;
  Array parked = advance(shared_array(F32X4, (plan->splits - 1) * per_split),
                         mad(gemm->neighbour, count * 32, gemm->lane));
  KIR_IF (gt(gemm->split, 0)) {
    Array own = advance(parked, mul(sub(gemm->split, 1), per_split));
    for (uint32_t i = 0; i < count; i++) store(own, i * 32, totals[i]);
  }
  barrier();
  return_if(gt(gemm->split, 0));
  for (uint32_t i = 0; i < count; i++)
    for (uint32_t split = 1; split < plan->splits; split++)
      totals[i] = add(totals[i], load(parked, (split - 1) * per_split + i * 32));
}

// A lane has two rows for two tokens. It trades with the lane of the next two rows, for four of one token.
static void finish(const Gemm *gemm, const Value *totals) {
  uint32_t fragments = gemm->plan.fragments, count = gemm->plan.strips * fragments;
  Value odd = rem(quot(gemm->lane, 4), 2), is_even = eq(odd, 0);
  Value token = add(gemm->first_token, mad(rem(gemm->lane, 4), 2, odd));
  Value row = mad(gemm->first_strip, STRIP_ROWS, mul(quot(gemm->lane, 8), 4));
  Quad *quads = NEW(kir_arena(), Quad, count);
  for (uint32_t strip = 0; strip < gemm->plan.strips; strip++)
    for (uint32_t fragment = 0; fragment < fragments; fragment++)
      quads[strip * fragments + fragment] =
          quad_prepare(&gemm->projection, add(token, fragment * 8), add(row, strip * STRIP_ROWS));
  for (uint32_t i = 0; i < count; i++) {
    Value first = vec2(part(totals[i], 0), part(totals[i], 2)),
          second = vec2(part(totals[i], 1), part(totals[i], 3));
    Value traded = shuffle_xor(choose(is_even, second, first), 4);
    Value low = choose(is_even, first, traded), high = choose(is_even, traded, second);
    quad_finish(&gemm->projection, &quads[i], vec4(part(low, 0), part(low, 1), part(high, 0), part(high, 1)));
  }
}

Launch gemm_fragments_kernel(Arena *arena, const KernelSpec *spec) {
  const Target *target = spec->env->target;
  Plan plan = plan_gemm(spec);
  kir_begin(arena, target->gemm_threads);
  Value subgroup = built_in(KIR_SUBGROUP, target->gemm_threads / 32);
  Gemm gemm = {projection_of(spec), plan, built_in(KIR_LANE, 32), rem(subgroup, plan.side_by_side),
               quot(subgroup, plan.side_by_side)};
  gemm.first_strip =
      mul(mad(built_in(KIR_GROUP_Y, plan.groups[1]), plan.side_by_side, gemm.neighbour), plan.strips);
  gemm.first_token = mul(built_in(KIR_GROUP_X, 0), plan.fragments * 8);
  return_if(ge(gemm.first_token, gemm.projection.step.rows));

  if (projection_has_experts(&gemm.projection)) gemm.gathered = gather_inputs(&gemm);
  uint32_t count = plan.strips * plan.fragments;
  gemm.sums = variables(count, fragment_sum(target, filled(F32X4, 0)));
  Value *totals = VALUES(count);
  multiply(&gemm);
  gather_splits(&gemm, totals);
  finish(&gemm, totals);
  return (Launch){kir_end(), {plan.groups[0], plan.groups[1], group_count(spec)}};
}
