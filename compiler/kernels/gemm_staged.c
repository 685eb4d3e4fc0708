#include "compiler/kernels/gemm_staged.h"

enum { BAND = 8 }; // tokens, or pairs of rows, whose columns lie together in a buffer

enum { QUADS_IN_FLIGHT = 4 }; // results whose epilogues an invocation loads for at once

typedef struct {
  StagedGemm staged;
  const GemmArithmetic *arithmetic;
  uint32_t threads;
  Value thread, split, first_row, first_token;
  Array memory;
} Gemm;

// Planning.

static uint32_t slice_count(const KernelSpec *spec, const GemmArithmetic *arithmetic) {
  return spec->matrix.tiles * TILE_COLUMNS / arithmetic->slice_columns;
}

static uint32_t line_stride(const GemmArithmetic *arithmetic, const GemmPlan *plan) {
  return plan->slices * arithmetic->line_vectors + arithmetic->padding;
}

static uint32_t step_units(const GemmArithmetic *arithmetic, const GemmPlan *plan) {
  return plan->slices * plan->rows / 2 * (arithmetic->slice_columns / UNIT_COLUMNS);
}

static uint32_t step_inputs(const GemmArithmetic *arithmetic, const GemmPlan *plan) {
  return plan->slices * plan->tokens * arithmetic->input_vectors;
}

static uint32_t staged_vectors(const GemmArithmetic *arithmetic, const GemmPlan *plan) {
  return (plan->rows + plan->tokens) * line_stride(arithmetic, plan);
}

static bool fits_memory(const Target *target, const GemmArithmetic *arithmetic, const GemmPlan *plan) {
  return staged_vectors(arithmetic, plan) * 16 <= target->shared_kib * 1024;
}

// Doubles the slices of a step, if they fit workgroup memory, and the registers that hold the next step's.
static bool deepen(const KernelSpec *spec, const GemmArithmetic *arithmetic, GemmPlan *plan) {
  const Target *target = spec->env->target;
  GemmPlan deeper = *plan;
  deeper.slices *= 2;
  uint32_t units = divide_up(step_units(arithmetic, &deeper), target->gemm_threads),
           inputs = divide_up(step_inputs(arithmetic, &deeper), target->gemm_threads);
  bool fits = deeper.slices <= slice_count(spec, arithmetic) && fits_memory(target, arithmetic, &deeper) &&
              units * unit_registers(spec->matrix.format) + inputs * 4 <= target->gemm_registers;
  if (fits) *plan = deeper;
  return fits;
}

static uint32_t tile_count(const KernelSpec *spec, const GemmPlan *plan) {
  return group_count(spec) * divide_up(spec->rows, plan->tokens) *
         divide_up(spec->matrix.strips * STRIP_ROWS, plan->rows);
}

// Large tiles reuse more, but there have to be enough of them to fill the device.
static GemmPlan choose_tile(const KernelSpec *spec, const GemmArithmetic *arithmetic, uint32_t least_area) {
  const Target *target = spec->env->target;
  uint32_t least_tokens = larger(arithmetic->sum_tokens, BAND);
  GemmPlan plan = {target->gemm_rows, target->gemm_tokens, .splits = 1, .slices = 1};
  while (plan.rows * plan.tokens < least_area) *(plan.rows <= plan.tokens ? &plan.rows : &plan.tokens) *= 2;
  while (plan.rows * plan.tokens > least_area) {
    bool too_few = tile_count(spec, &plan) < target->gemm_groups;
    if (plan.tokens > least_tokens &&
        (plan.tokens / 2 >= spec->rows || (too_few && plan.tokens >= plan.rows)))
      plan.tokens /= 2;
    else if (plan.rows > STRIP_ROWS && too_few)
      plan.rows /= 2;
    else
      break;
  }
  return plan;
}

// A worker's part of the tile is as square as it can be, since that loads the least for each product.
static void arrange_workers(const GemmArithmetic *arithmetic, uint32_t workers, GemmPlan *plan) {
  plan->width = plan->rows / arithmetic->sum_rows;
  plan->height = plan->tokens / arithmetic->sum_tokens;
  plan->across = plan->down = 1;
  while (plan->width * plan->height * plan->splits > workers) {
    bool is_narrow = plan->across * arithmetic->sum_rows < plan->down * arithmetic->sum_tokens;
    if (plan->height == 1 || (plan->width > 1 && is_narrow)) {
      plan->width /= 2;
      plan->across *= 2;
    } else {
      plan->height /= 2;
      plan->down *= 2;
    }
  }
}

static GemmPlan plan_gemm(const KernelSpec *spec, const GemmArithmetic *arithmetic) {
  const Target *target = spec->env->target;
  uint32_t workers = target->gemm_threads / arithmetic->worker_threads;
  GemmPlan plan = choose_tile(spec, arithmetic, workers * arithmetic->sum_rows * arithmetic->sum_tokens);
  // Splitting keeps a worker's part as large as it is in the target's own tile.
  while (2 * plan.splits <= workers &&
         2 * plan.splits * plan.rows * plan.tokens <= target->gemm_rows * target->gemm_tokens &&
         deepen(spec, arithmetic, &plan))
    plan.splits *= 2;
  while (deepen(spec, arithmetic, &plan)) continue;
  arrange_workers(arithmetic, workers, &plan);
  return plan;
}

// The main loop.

// A step's units, or its vectors of the input: `length` items in each of `lines`. Invocations take them in
// turn: `together` items of a line, `spacing` apart, and then those of the band's other lines.
typedef struct {
  uint32_t lines, length, together, spacing;
} Items;

typedef struct {
  Value exists, line, index;
  InputPlace input; // of a line that is a token
} Item;

static uint32_t items_each(const Gemm *gemm, const Items *items) {
  return divide_up(items->lines * items->length, gemm->threads);
}

static Item item_of(const Gemm *gemm, const Items *items, uint32_t number) {
  uint32_t count = items->lines * items->length, together = items->together, spacing = items->spacing;
  Value place = add(gemm->thread, number * gemm->threads), own = rem(place, count);
  Value block = rem(quot(own, together * BAND), items->length / together);
  return (Item){lt(place, count), mad(quot(own, items->length * BAND), BAND, rem(quot(own, together), BAND)),
                calc((block / spacing * together + own % together) * spacing + block % spacing, block,
                     spacing, together, own)};
}

// Where the banks of workgroup memory allow, neighbours load neighbouring bytes of the buffer.
static uint32_t units_together(const Gemm *gemm) {
  uint32_t columns = gemm->staged.plan.slices * gemm->arithmetic->slice_columns;
  return gemm->arithmetic->lines_are_contiguous ? smaller(columns, TILE_COLUMNS) / UNIT_COLUMNS : 1;
}

static Items unit_items(const Gemm *gemm) {
  uint32_t pairs = gemm->staged.plan.rows / 2;
  return (Items){pairs, step_units(gemm->arithmetic, &gemm->staged.plan) / pairs, units_together(gemm), 1};
}

// An operand has a unit's two vectors apart.
static Items input_items(const Gemm *gemm) {
  const GemmPlan *plan = &gemm->staged.plan;
  return (Items){plan->tokens, plan->slices * gemm->arithmetic->input_vectors, units_together(gemm),
                 gemm->arithmetic->lines_are_contiguous ? 2 : 1};
}

static Unit fetch_unit(const Gemm *gemm, const Items *units, Value step, const Item *item) {
  Value index = mad(step, units->length, item->index);
  return projection_load(&gemm->staged.projection,
                         add(quot(gemm->first_row, STRIP_ROWS), quot(item->line, BAND)), quot(index, 4),
                         mad(rem(item->line, BAND), 4, rem(index, 4)));
}

// The last step may reach past this.
static uint32_t input_length(const Gemm *gemm) {
  return gemm->staged.projection.matrix.tiles * TILE_COLUMNS / gemm->arithmetic->slice_columns *
         gemm->arithmetic->input_vectors;
}

static Value fetch_input(const Gemm *gemm, const Items *inputs, Value step, const Item *item) {
  const Projection *projection = &gemm->staged.projection;
  Value index = min(mad(step, inputs->length, item->index), input_length(gemm) - 1);
  index = mad(item->input.first_tile, input_length(gemm) / projection->matrix.tiles, index);
  return load(work_array(KIR_READ_ONLY, U32X4, projection->input),
              gemm->arithmetic->input_index(item->input.tiles, item->input.row, index));
}

// The registers that a step waits in, while the one before is multiplied.
typedef struct {
  Items units, inputs;
  Item *unit_places, *input_places;
  UnitVariable *unit_words;
  Variable *input_words;
} Prefetch;

static Prefetch prefetch_first(const Gemm *gemm) {
  Prefetch ahead = {unit_items(gemm), input_items(gemm)};
  uint32_t units = items_each(gemm, &ahead.units), inputs = items_each(gemm, &ahead.inputs);
  ahead.unit_places = NEW(kir_arena(), Item, units);
  ahead.input_places = NEW(kir_arena(), Item, inputs);
  ahead.unit_words = NEW(kir_arena(), UnitVariable, units);
  ahead.input_words = VARIABLES(inputs);
  for (uint32_t i = 0; i < units; i++) {
    ahead.unit_places[i] = item_of(gemm, &ahead.units, i);
    ahead.unit_words[i] = unit_variable(fetch_unit(gemm, &ahead.units, value_of(0), &ahead.unit_places[i]));
  }
  for (uint32_t i = 0; i < inputs; i++) {
    Item *item = &ahead.input_places[i];
    *item = item_of(gemm, &ahead.inputs, i);
    item->input = projection_input(&gemm->staged.projection, add(gemm->first_token, item->line));
    ahead.input_words[i] = prefetch_variable(fetch_input(gemm, &ahead.inputs, value_of(0), item));
  }
  return ahead;
}

static void prefetch(const Gemm *gemm, const Prefetch *ahead, Value step) {
  for (uint32_t i = 0; i < items_each(gemm, &ahead->units); i++)
    unit_set(&ahead->unit_words[i], fetch_unit(gemm, &ahead->units, step, &ahead->unit_places[i]));
  for (uint32_t i = 0; i < items_each(gemm, &ahead->inputs); i++)
    set(ahead->input_words[i], fetch_input(gemm, &ahead->inputs, step, &ahead->input_places[i]));
}

static void stage(const Gemm *gemm, const Prefetch *ahead, Value step) {
  for (uint32_t i = 0; i < items_each(gemm, &ahead->units); i++) {
    const Item *item = &ahead->unit_places[i];
    Unit unit = unit_current(&ahead->unit_words[i]);
    KIR_IF (item->exists) gemm->arithmetic->stage_unit(&gemm->staged, mul(item->line, 2), item->index, &unit);
  }
  for (uint32_t i = 0; i < items_each(gemm, &ahead->inputs); i++) {
    const Item *item = &ahead->input_places[i];
    Value in_range = lt(mad(step, ahead->inputs.length, item->index), input_length(gemm));
    KIR_IF (item->exists)
      gemm->arithmetic->stage_input(&gemm->staged, item->line, item->index,
                                    choose(in_range, ahead->input_words[i], 0));
  }
}

static void multiply(const Gemm *gemm, uint32_t steps) {
  const GemmPlan *plan = &gemm->staged.plan;
  Prefetch ahead = prefetch_first(gemm);
  KIR_FOR (step, 0, steps, 1) {
    stage(gemm, &ahead, step);
    prefetch(gemm, &ahead, min(add(step, 1), steps - 1));
    barrier();
    for (uint32_t slice = 0; slice < plan->slices; slice += plan->splits)
      gemm->arithmetic->multiply(&gemm->staged, add(gemm->split, slice));
    barrier();
  }
}

// The end. Sums pass through workgroup memory, a patch of the tile at a time. There the splits meet, and
// neighbouring invocations get neighbouring results.

typedef struct {
  uint32_t across, down; // each worker's sums
  uint32_t quads, tokens, stride;
} Patch;

static Patch patch_of(const GemmArithmetic *arithmetic, const GemmPlan *plan, uint32_t sums) {
  Patch patch = {smaller(sums, plan->across), larger(sums / plan->across, 1)};
  patch.quads = patch.across * plan->width * arithmetic->sum_rows / 4;
  patch.tokens = patch.down * plan->height * arithmetic->sum_tokens;
  patch.stride = patch.quads + 1;
  return patch;
}

static uint32_t patch_vectors(const GemmPlan *plan, const Patch *patch) {
  return plan->splits * patch->tokens * patch->stride;
}

static Patch choose_patch(const Target *target, const GemmArithmetic *arithmetic, const GemmPlan *plan) {
  for (uint32_t sums = plan->across * plan->down;; sums /= 2) {
    Patch patch = patch_of(arithmetic, plan, sums);
    if (sums == 1 || (patch_vectors(plan, &patch) <= staged_vectors(arithmetic, plan) &&
                      patch.quads * patch.tokens <= QUADS_IN_FLIGHT * target->gemm_threads))
      return patch;
  }
}

static void store_sum(const Gemm *gemm, const Patch *patch, uint32_t down, uint32_t across, Value sum) {
  const StagedGemm *staged = &gemm->staged;
  Value token = mul(add(staged->y, down * staged->plan.height), gemm->arithmetic->sum_tokens);
  Value quad = mul(add(staged->x, across * staged->plan.width), gemm->arithmetic->sum_rows / 4);
  Array place = advance(at(rows_of(gemm->memory, patch->tokens, patch->stride), gemm->split, token), quad);
  // A copy is stored, or the driver would keep each sum's parts in neighbouring registers throughout.
  if (type_of(sum).use == KIR_NOT_MATRIX)
    store(place, 0, bit_xor(bitcast(U32X4, sum), in_register(0)));
  else
    matrix_store(sum, place, patch->stride, ROW_MAJOR);
}

static Value joined_sums(const Gemm *gemm, const Patch *patch, Value index) {
  Array results = rows_of(gemm->memory, patch->tokens, patch->stride);
  Value token = rem(quot(index, patch->quads), patch->tokens), total = NULL;
  for (uint32_t split = 0; split < gemm->staged.plan.splits; split++) {
    Value sums = bitcast(F32X4, load(at(results, split, token), rem(index, patch->quads)));
    total = split ? add(total, sums) : sums;
  }
  return total;
}

static void finish_patch(const Gemm *gemm, const Patch *patch, uint32_t down, uint32_t across) {
  const StagedGemm *staged = &gemm->staged;
  Value first_token = add(gemm->first_token, down / patch->down * patch->tokens),
        first_row = add(gemm->first_row, across / patch->across * patch->quads * 4);
  uint32_t count = divide_up(patch->quads * patch->tokens, gemm->threads);
  Quad *quads = NEW(kir_arena(), Quad, count);
  for (uint32_t i = 0; i < count; i++) {
    Value index = add(gemm->thread, i * gemm->threads);
    quads[i] = quad_prepare(&staged->projection, add(first_token, quot(index, patch->quads)),
                            mad(rem(index, patch->quads), 4, first_row));
    quads[i].live = both(quads[i].live, lt(index, patch->quads * patch->tokens));
  }
  if (down || across) barrier();
  for (uint32_t i = 0; i < patch->down; i++)
    for (uint32_t j = 0; j < patch->across; j++)
      store_sum(gemm, patch, i, j, value_of(staged->sums[(down + i) * staged->plan.across + across + j]));
  barrier();
  for (uint32_t i = 0; i < count; i++)
    quad_finish(&staged->projection, &quads[i],
                joined_sums(gemm, patch, add(gemm->thread, i * gemm->threads)));
}

// Four neighbours form a square, because a GPU may serve two neighbours' loads of one address as one.
static void place_worker(Gemm *gemm, Value worker) {
  const GemmPlan *plan = &gemm->staged.plan;
  uint32_t side = smaller(smaller(plan->width, plan->height), 2), squares = plan->width / side;
  Value square = quot(rem(worker, plan->width * plan->height), side * side);
  gemm->staged.x = calc(square % squares * side + worker % side, square, squares, side, worker);
  gemm->staged.y = calc(square / squares * side + worker / side % side, square, squares, side, worker);
  gemm->split = quot(worker, plan->width * plan->height);
}

Launch staged_gemm(Arena *arena, const KernelSpec *spec, const GemmArithmetic *arithmetic) {
  const Target *target = spec->env->target;
  GemmPlan plan = plan_gemm(spec, arithmetic);
  Patch patch = choose_patch(target, arithmetic, &plan);
  uint32_t row_tiles = divide_up(spec->matrix.strips * STRIP_ROWS, plan.rows), threads = target->gemm_threads;
  kir_begin(arena, threads);
  Gemm gemm = {{projection_of(spec), plan},
               arithmetic,
               threads,
               thread_index(target, threads),
               .first_row = mul(built_in(KIR_GROUP_Y, row_tiles), plan.rows),
               .first_token = mul(built_in(KIR_GROUP_X, 0), plan.tokens)};
  gemm.memory = shared_array(U32X4, larger(staged_vectors(arithmetic, &plan), patch_vectors(&plan, &patch)));
  gemm.staged.weights = gemm.memory;
  gemm.staged.inputs = advance(gemm.memory, plan.rows * line_stride(arithmetic, &plan));
  place_worker(&gemm, arithmetic->worker_threads == 1
                          ? gemm.thread
                          : built_in(KIR_SUBGROUP, threads / arithmetic->worker_threads));
  return_if(ge(gemm.first_token, gemm.staged.projection.step.rows));

  gemm.staged.sums = variables(plan.down * plan.across, filled(arithmetic->sum_type, 0));
  multiply(&gemm, divide_up(slice_count(spec, arithmetic), plan.slices));
  for (uint32_t down = 0; down < plan.down; down += patch.down)
    for (uint32_t across = 0; across < plan.across; across += patch.across)
      finish_patch(&gemm, &patch, down, across);
  return (Launch){kir_end(), {divide_up(spec->rows, plan.tokens), row_tiles, group_count(spec)}};
}
