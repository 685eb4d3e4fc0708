#include "compiler/backend/resident_schedule.h"

enum { GAP = INT32_MAX, MOST_FORMS = 6, MOST_POSITIONS = 32 };

void per_layer_set(Arena *arena, PerLayer *number, uint32_t layer, uint32_t value) {
  uint32_t *table = (uint32_t *)number->table;
  if (!table) {
    number->table = table = NEW(arena, uint32_t, MAILBOX_LAST_TAG);
    for (size_t i = 0; i < MAILBOX_LAST_TAG; i++) table[i] = GAP;
  }
  table[layer] = value;
}

static Form form_of(Arena *arena, const Placement *part, const Stage *stage) {
  Form form = {stage->prologue.formula, .core = core_spec(part, stage, 1), .input = stage->input,
               .keys = stage->keys,     .values = stage->values,           .output = stage->output};
  form.borrows_cache = stage->borrows_cache;
  if (stage->prologue.state) form.prologue_state = state_of(part, &stage->prologue)->shape;
  form.constants_size = stage->prologue_constant_count * sizeof(float);
  const Shards *shards = shards_of(part, stage);
  for (const Shard *shard = shards->items; shard < END_OF(*shards); shard++)
    PUSH(arena, form.pieces, (Piece){shape_of(part, stage, shard), shard->start - shards->items->start});
  return form;
}

static bool same_form(const Form *a, const Form *b) {
  bool same = a->prologue == b->prologue && same_state_shape(a->prologue_state, b->prologue_state) &&
              same_spec(&a->core, &b->core) && a->input == b->input && a->keys == b->keys &&
              a->values == b->values && a->output == b->output && a->borrows_cache == b->borrows_cache &&
              a->pieces.count == b->pieces.count;
  for (size_t i = 0; same && i < a->pieces.count; i++)
    same = same_matrix_shape(&a->pieces.items[i].matrix, &b->pieces.items[i].matrix) &&
           a->pieces.items[i].offset == b->pieces.items[i].offset;
  return same;
}

// The kernel binds one buffer of weights and one of state. 0 is neither, and stands for none yet.
static bool binds(uint32_t *bound, uint32_t buffer) {
  if (!*bound) *bound = buffer;
  return *bound == buffer;
}

static bool binds_all(Run *run, const Placement *part, const Stage *stage) {
  const Shards *shards = shards_of(part, stage);
  const PlacedState *states[] = {state_of(part, &stage->prologue), state_of(part, &stage->epilogue)};
  bool fits = true;
  for (size_t i = 0; i < shards->count; i++)
    fits = fits && binds(&run->weights_buffer, shards->items[i].buffer);
  for (size_t i = 0; i < COUNT_OF(states); i++)
    fits = fits && (!states[i] || binds(&run->state_buffer, states[i]->buffer));
  return fits;
}

// The kernel prefetches weights, and an expert's are known too late.
static bool is_part_of_mixture(const Stage *stage) {
  const Formula *prologue = stage->prologue.formula;
  for (size_t i = 0; prologue && i < prologue->blocks.count; i++)
    for (size_t j = 0; j < prologue->blocks.items[i].terms.count; j++)
      if (prologue->blocks.items[i].terms.items[j].kind == OP_MIX) return true;
  return stage->matrix && stage->matrix->experts;
}

// Products take the even positions in turn, and attention the odd one between two of them.
static bool place_layer(Arena *arena, const Placement *part, Run *run, Position *positions) {
  const Plan *plan = &part->model->plan;
  uint32_t layer = plan->stages.items[run->end].layer, products = 0;
  bool follows_product = false;
  for (; run->end < plan->stages.count && plan->stages.items[run->end].layer == layer; run->end++) {
    const Stage *stage = &plan->stages.items[run->end];
    bool is_product = stage->core && stage->core->kind == OP_LINEAR;
    if ((!is_product && (!stage->core || stage->core->kind != OP_ATTENTION || !follows_product)) ||
        is_part_of_mixture(stage) || (!is_product && stage->core->inputs[2]) ||
        2 * products >= MOST_POSITIONS || !binds_all(run, part, stage))
      return false;
    // Within a dispatch, only a mailbox can pass on a cache's newest row.
    if (stage->borrows_cache && stage->core->inputs[1]->layer >= run->stages.items->stage->layer)
      return false;
    follows_product = is_product;
    Placed placed = {stage, run->schedule.layers, is_product ? 2 * products++ : 2 * products - 1};
    Position *position = &positions[placed.position];
    Form form = form_of(arena, part, stage);
    while (placed.form < position->forms.count && !same_form(&position->forms.items[placed.form], &form))
      placed.form++;
    if (placed.form == MOST_FORMS || !resident_arrange(&form)) return false;
    if (placed.form == position->forms.count) PUSH(arena, position->forms, form);
    position->forms.items[placed.form].layers++;
    PUSH(arena, run->stages, placed);
  }
  return follows_product;
}

static void note_parameters(Arena *arena, const Placement *part, const Placed *placed, uint32_t layer,
                            Position *position) {
  const Stage *stage = placed->stage;
  per_layer_set(arena, &position->constants, layer, (uint32_t)(stage->constants_offset / 16));
  if (stage->matrix) per_layer_set(arena, &position->matrix, layer, shards_of(part, stage)->items->start);
  if (stage->prologue.state)
    per_layer_set(arena, &position->prologue_state, layer, state_of(part, &stage->prologue)->start);
  if (stage->epilogue.state)
    per_layer_set(arena, &position->state, layer, state_of(part, &stage->epilogue)->start);
}

// A layer with no stage at a position still prefetches there, so it gets the first form's place.
static void describe_positions(Arena *arena, const Placement *part, Run *run, const Position *positions) {
  uint32_t renumbered[MOST_POSITIONS];
  for (size_t i = 0; i < MOST_POSITIONS; i++) {
    renumbered[i] = (uint32_t)run->schedule.positions.count;
    if (positions[i].forms.count) PUSH(arena, run->schedule.positions, positions[i]);
  }
  for (Placed *placed = run->stages.items; placed < END_OF(run->stages); placed++) {
    placed->position = renumbered[placed->position];
    Position *position = &run->schedule.positions.items[placed->position];
    for (uint32_t layer = 0, is_first = !position->form.table; is_first && layer < run->schedule.layers;
         layer++) {
      per_layer_set(arena, &position->form, layer, (uint32_t)position->forms.count);
      if (placed->stage->matrix) note_parameters(arena, part, placed, layer, position);
    }
    per_layer_set(arena, &position->form, placed->layer, placed->form);
    note_parameters(arena, part, placed, placed->layer, position);
  }
}

// Places up to `most` layers, and returns how many of them fitted.
static uint32_t place_layers(Arena *arena, const Placement *part, size_t first, uint32_t most, Run *run,
                             Position *positions) {
  const Plan *plan = &part->model->plan;
  *run = (Run){.end = first};
  while (run->schedule.layers < most && run->end < plan->stages.count &&
         plan->stages.items[run->end].layer != NO_LAYER && place_layer(arena, part, run, positions))
    run->schedule.layers++;
  return run->schedule.layers;
}

bool run_gather(Arena *arena, const Placement *part, size_t first, uint32_t first_tag, Run *run) {
  if (first_tag > MAILBOX_LAST_TAG) return false;
  // The layer that does not fit may have left forms behind, so those before it are placed again.
  uint32_t layers = place_layers(arena, part, first, MAILBOX_LAST_TAG + 1 - first_tag, run,
                                 NEW(arena, Position, MOST_POSITIONS));
  Position *positions = NEW(arena, Position, MOST_POSITIONS);
  if (!place_layers(arena, part, first, layers, run, positions)) return false;
  run->schedule.first_tag = first_tag;
  describe_positions(arena, part, run, positions);
  return true;
}

static void finish_number(Arena *arena, ResidentSchedule *schedule, PerLayer *number) {
  uint32_t *table = (uint32_t *)number->table, first = 0, second;
  if (!table) return;
  while (table[first] == GAP) first++;
  for (second = first + 1; second < schedule->layers && table[second] == GAP;) second++;
  number->step = second < schedule->layers && table[second] > table[first]
                     ? (table[second] - table[first]) / (second - first)
                     : 0;
  number->base = table[first] - first * number->step;
  bool is_line = true;
  for (uint32_t i = 0; i < schedule->layers; i++) {
    is_line &= table[i] == GAP || table[i] == number->base + i * number->step;
    if (table[i] == GAP) table[i] = i ? table[i - 1] : table[first];
  }
  if (is_line) number->table = NULL;
  number->table_index = (uint32_t)schedule->tables.count;
  if (!is_line) PUSH(arena, schedule->tables, table);
}

static void finish_links(Arena *arena, ResidentSchedule *schedule, const Links *links) {
  for (Link *link = links->items; link < END_OF(*links); link++) {
    finish_number(arena, schedule, &link->start);
    finish_number(arena, schedule, &link->tag);
    finish_number(arena, schedule, &link->to_memory);
  }
}

void run_finish(Arena *arena, Run *run) {
  ResidentSchedule *schedule = &run->schedule;
  finish_links(arena, schedule, &schedule->inputs);
  for (Position *position = schedule->positions.items; position < END_OF(schedule->positions); position++) {
    PerLayer *numbers[] = {&position->form, &position->matrix, &position->constants,
                           &position->prologue_state, &position->state};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) finish_number(arena, schedule, numbers[i]);
    for (size_t i = 0; i < position->forms.count; i++) {
      finish_links(arena, schedule, &position->forms.items[i].received);
      finish_links(arena, schedule, &position->forms.items[i].sent);
    }
  }
}
