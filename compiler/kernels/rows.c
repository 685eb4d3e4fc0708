#include "compiler/kernels/rows.h"

#include "compiler/kernels/activation.h"
#include "compiler/kernels/cache.h"
#include "compiler/kernels/overlap.h"
#include "compiler/kernels/texts.h"

enum { THREADS = 128 };

// A team of invocations takes one stretch of a row: the places of one mean, if the block has any. An
// invocation's *piece* is a quad, or a run if the block stores those.
typedef struct {
  uint32_t quads, pieces, stretches; // in a piece, in a stretch, and in a row
  uint32_t team, items, groups;
} RowPlan;

static RowPlan plan_block(const KernelEnv *env, const Block *block) {
  Layout layout = block->layout;
  uint32_t span = layout_span(layout), group = block->mean_group, piece = 4;
  for (const Term *term = block->terms.items; term < END_OF(block->terms); term++)
    if (term_stores_runs(env, term)) piece = CACHE_RUN;
  uint32_t stretch = !group                      ? piece * THREADS
                     : group == layout.width     ? span
                     : group == layout.head_size ? layout.head_stride
                                                 : group;
  RowPlan plan = {piece / 4, divide_up(stretch, piece), divide_up(span, stretch), .team = 1};
  while (plan.team < smaller(plan.pieces, THREADS)) plan.team *= 2;
  plan.items = divide_up(plan.pieces, plan.team) * plan.quads;
  plan.groups = divide_up(plan.stretches, THREADS / plan.team);
  return plan;
}

static void run_block(const KernelSpec *spec, const Site *site, const Block *block, Value token,
                      Value group) {
  RowPlan plan = plan_block(spec->env, block);
  Value thread = thread_index(spec->env->target, THREADS), *places = VALUES(plan.items);
  Value stretch = mad(group, THREADS / plan.team, quot(thread, plan.team));
  for (uint32_t item = 0; item < plan.items; item++) {
    Value piece = add(rem(thread, plan.team), item / plan.quads * plan.team);
    Value place = add(mul(mad(stretch, plan.pieces, piece), 4 * plan.quads), item % plan.quads * 4);
    places[item] = choose(lt(piece, plan.pieces), place, round_up(layout_span(block->layout), 4));
  }
  Evaluation e = evaluation_of(site, block, 4, token, plan.items, places);
  e.team = plan.team;
  e.threads = THREADS;
  evaluation_fetch(&e);
  evaluation_compute(&e);
  evaluation_store(&e, spec->stores);
}

static uint32_t groups_of(const KernelEnv *env, const Formula *formula) {
  uint32_t groups = 0;
  for (size_t i = 0; formula && i < formula->blocks.count; i++)
    groups += plan_block(env, &formula->blocks.items[i]).groups;
  return groups;
}

static void run_formula(const KernelSpec *spec, const Site *site, const Formula *formula, Value token,
                        Value group) {
  for (uint32_t i = 0, first = 0; formula && i < formula->blocks.count; i++) {
    uint32_t own_groups = plan_block(spec->env, &formula->blocks.items[i]).groups;
    Value own = sub(group, first);
    KIR_IF (lt(own, own_groups))
      run_block(spec, site, &formula->blocks.items[i], token, min(own, own_groups - 1));
    first += own_groups;
  }
}

Launch row_kernel(Arena *arena, const KernelSpec *spec) {
  uint32_t groups = groups_of(spec->env, spec->formula);
  kir_begin(arena, THREADS);
  Site site = site_of(spec);
  Value token = built_in(KIR_GROUP_Y, spec->rows == 1 ? 1 : 0);
  return_if(ge(token, site.step.rows));
  run_formula(spec, &site, spec->formula, token, built_in(KIR_GROUP_X, groups));
  return (Launch){kir_end(), {groups, spec->rows, 1}};
}

void gather_unit(const Projection *table, Value token, Value index, Value unit) {
  const Block *block = table->epilogue->blocks.items;
  Value strip = sub(quot(index, STRIP_ROWS), table->matrix.first_strip), places[4];
  Unit loaded = projection_load(table, strip, quot(unit, 4),
                                calc(index % STRIP_ROWS / 2 * 4 + unit % 4, index, STRIP_ROWS, unit));
  for (uint32_t i = 0; i < 4; i++) places[i] = mad(unit, UNIT_COLUMNS, 4 * i);
  Site site = projection_site(table);
  Evaluation e = evaluation_of(&site, block, 4, token, 4, places);
  for (uint32_t i = 0; i < 4; i++)
    evaluation_fetched(&e, 0)[i] =
        choose(eq(rem(index, 2), 0), unit_quad(&loaded, 0, 4 * i), unit_quad(&loaded, 1, 4 * i));
  evaluation_fetch(&e);
  evaluation_compute(&e);
  evaluation_store(&e, STORES_ALL);
}

static Value looked_up(const KernelSpec *spec, Step step, Value token) {
  if (spec->lookup.by_segment) return text_segment(spec->env, token);
  if (spec->lookup.by_position) return add(model_position(spec->env, step, token), spec->lookup.first_row);
  return load(work_array(KIR_READ_ONLY, U32, spec->env->tokens), token);
}

// The first workgroups gather, the next do the row work, and the last clear.
Launch gather_kernel(Arena *arena, const KernelSpec *spec) {
  uint32_t units = spec->matrix.tiles * TILE_COLUMNS / UNIT_COLUMNS, gathering = divide_up(units, THREADS);
  uint32_t working = gathering + groups_of(spec->env, spec->beside),
           groups = working + divide_up(spec->size / 16, THREADS);
  kir_begin(arena, THREADS);
  Projection table = projection_of(spec);
  table.step = step_load(spec->env, MATVEC_ROWS); // one kernel serves every program
  Value token = built_in(KIR_GROUP_Y, 0), group = built_in(KIR_GROUP_X, groups);
  return_if(ge(token, table.step.rows));
  if (spec->env->target->overlap)
    KIR_IF (eq(bit_or(token, group), 0)) overlap_clear(built_in(KIR_THREAD, THREADS));
  Site site = projection_site(&table);
  site.constants = parameter(PARAMETER_MODE);
  run_formula(spec, &site, spec->beside, token, sub(group, gathering));

  Value unit = mad(group, THREADS, built_in(KIR_THREAD, THREADS)), cleared = sub(unit, working * THREADS);
  if (spec->size)
    KIR_IF (lt(cleared, spec->size / 16)) store(work_array(KIR_READ_WRITE, U32X4, spec->output), cleared, 0);
  Value index = looked_up(spec, table.step, token);
  return_if(either(ge(unit, units),
                   ge(sub(quot(index, STRIP_ROWS), spec->matrix.first_strip), spec->matrix.strips)));
  gather_unit(&table, token, index, min(unit, units - 1));
  return (Launch){kir_end(), {groups, spec->rows, 1}, .never_overlaps = true}; // it clears the counters
}

Launch last_row_kernel(Arena *arena, const KernelSpec *spec) {
  const KernelEnv *env = spec->env;
  uint32_t quads = activation_stride(&env->activations[spec->activation]) / 4,
           groups = divide_up(quads, THREADS);
  kir_begin(arena, THREADS);
  Value quad = mad(built_in(KIR_GROUP_X, groups), THREADS, built_in(KIR_THREAD, THREADS));
  Value last = sub(control_word(CONTROL_ROWS), 1), place = mul(quad, 4);
  KIR_IF (lt(quad, quads))
    activation_store(env, spec->activation, value_of(0), place,
                     activation_load(env, spec->activation, KIR_READ_WRITE, 4, last, place));
  return (Launch){kir_end(), {groups, 1, 1}};
}
