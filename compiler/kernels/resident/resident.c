// A decode step is bound by the latency between stages. Here the stages of the ordinary kernels are joined by
// mailboxes instead of pipeline barriers, and each workgroup fetches later stages' weights while it computes.
//
// Two facts about NVIDIA's GPUs decide when it does. A subgroup counts its loads in flight instead of
// tracking each, so the first use of one waits for all. And while DRAM has a queue, mailbox traffic waits in
// it too. So each stage starts a burst just after its own inputs arrive, of about the size that DRAM delivers
// while it computes.
#include "compiler/kernels/activation.h"
#include "compiler/kernels/resident/stage.h"

bool resident_arrange(Form *form) {
  return form_is_attention(form) ? resident_arrange_attention(form) : resident_arrange_product(form);
}

static Value is_form(const Resident *resident, const Position *position, size_t form, Value layer) {
  return eq(per_layer(resident, position->form, layer), (uint32_t)form);
}

static uint32_t strip_steps(const Piece *piece) {
  return strip_layout(piece->matrix.format, piece->matrix.tiles).size / 16;
}

// The most that a workgroup usually reads of a position's matrix, and of its prologue's constants.
typedef struct {
  uint32_t weights, constants;
} Share;

static Share share_of(const Position *position) {
  Share share = {0};
  for (const Form *form = position->forms.items; form < END_OF(position->forms); form++) {
    if (form_is_rare(position, form)) continue;
    if (!form_is_attention(form)) share.constants = larger(share.constants, form->constants_size);
    for (size_t i = 0; i < form->pieces.count; i++)
      share.weights = larger(share.weights, form->strips * strip_steps(&form->pieces.items[i]) * 16);
  }
  return share;
}

// A hand-over alone takes as long as DRAM needs for a third of the largest burst.
static uint32_t burst_rounds(const Target *target, const Position *position) {
  uint32_t most = target->ahead_kib * 1024;
  uint32_t bytes =
      holds_attention(position) ? most / 4 * 3 : smaller(most / 3 + share_of(position).weights / 4 * 3, most);
  return bytes / (target->resident_threads * 32);
}

// A burst starts after its own stage's bytes, and stops short of that stage's next run. Where it starts
// depends on the layer before, so a few layers are played through.
static Burst *plan_bursts(const Target *target, const ResidentSchedule *schedule) {
  size_t count = schedule->positions.count;
  uint32_t *ends = NEW(kir_arena(), uint32_t, 2 * count); // of each position, in this layer and the next
  for (uint32_t i = 0, end = 0; i < 2 * count; i++) {
    Share share = share_of(&schedule->positions.items[i % count]);
    ends[i] = end += prefetch_rounds(target, share.constants) + prefetch_rounds(target, share.weights);
  }
  Burst *bursts = NEW(kir_arena(), Burst, count);
  for (uint32_t layer = 0, cursor = 0; layer < 4; layer++, cursor -= ends[count - 1]) {
    for (size_t i = 0; i < count; i++) {
      const Position *position = &schedule->positions.items[i];
      uint32_t start = larger(cursor, ends[i]), limit = ends[i + count - (holds_attention(position) ? 2 : 1)];
      cursor = larger(start, smaller(start + burst_rounds(target, position), limit));
      bursts[i] = (Burst){start, cursor};
    }
  }
  for (size_t i = 0; i < count; i++)
    bursts[i].words = variables(bursts[i].end - bursts[i].start, value_of(0));
  return bursts;
}

static void add_spans(Resident *resident, const Position *position, Value layer) {
  if (holds_attention(position)) return;
  Share share = share_of(position);
  Value constants = per_layer(resident, position->constants, layer),
        matrix = per_layer(resident, position->matrix, layer);
  Value start = NULL, end = NULL, constants_steps = NULL;
  for (size_t i = 0; i < position->forms.count; i++) {
    const Form *form = &position->forms.items[i];
    Value own_steps = value_of(larger(form->constants_size / 16, 1)),
          chosen = is_form(resident, position, i, layer);
    constants_steps = i ? choose(chosen, own_steps, constants_steps) : own_steps;
    for (const Piece *piece = form->pieces.items; piece < END_OF(form->pieces); piece++) {
      Value first = mul(sub(resident->group, piece->first_group), form->strips);
      Value own_start = mad(first, strip_steps(piece), piece->offset);
      Value own_end =
          mad(min(add(first, form->strips), piece->matrix.strips), strip_steps(piece), piece->offset);
      Value applies = both(chosen, ge(resident->group, piece->first_group));
      start = start ? choose(applies, own_start, start) : own_start;
      end = end ? choose(applies, own_end, end) : own_end;
    }
  }
  PUSH(kir_arena(), resident->ahead.spans,
       (Span){BINDING_CONSTANTS, share.constants, constants, add(constants, sub(constants_steps, 1))});
  PUSH(kir_arena(), resident->ahead.spans,
       (Span){BINDING_WEIGHTS, share.weights, add(matrix, start), add(matrix, sub(end, 1))});
}

static ResidentStage stage_at(Resident *resident, size_t index, size_t form) {
  const Position *position = &resident->schedule->positions.items[index];
  return (ResidentStage){resident, position, &position->forms.items[form]};
}

static Value has_strips(const Resident *resident, const Position *position) {
  Value any = truth(false);
  for (size_t i = 0; i < position->forms.count; i++)
    any = either(any, both(is_form(resident, position, i, resident->layer),
                           resident_has_strips(resident, &position->forms.items[i])));
  return any;
}

static void run_products(Resident *resident, size_t index, Value takes_part) {
  const Position *position = &resident->schedule->positions.items[index];
  burst_clear(&resident->bursts[index]);
  for (size_t form = 0; form < position->forms.count; form++) {
    ResidentStage stage = stage_at(resident, index, form);
    KIR_IF (both(takes_part, is_form(resident, position, form, resident->layer))) resident_product(&stage);
  }
}

// The attention at `index`, and the product before it.
static void run_attention(Resident *resident, size_t index) {
  const Position *position = &resident->schedule->positions.items[index];
  SplitAttention *splits = NEW(kir_arena(), SplitAttention, position->forms.count);
  Value attends = truth(false);
  for (size_t form = 0; form < position->forms.count; form++) {
    ResidentStage stage = stage_at(resident, index, form);
    splits[form] = resident_attention_begin(&stage, is_form(resident, position, form, resident->layer),
                                            form ? &splits[form - 1] : NULL);
    attends = either(attends, splits[form].task.active);
  }
  // A workgroup that attends, and has no strips here, spends the time on reading the cache.
  Value takes_part = either(has_strips(resident, position - 1), negation(attends));
  run_products(resident, index - 1, takes_part);
  burst_clear(&resident->bursts[index]);
  for (size_t form = 0; form < position->forms.count; form++) {
    ResidentStage stage = stage_at(resident, index, form);
    KIR_IF (is_form(resident, position, form, resident->layer))
      resident_attention_finish(&stage, &splits[form], has_strips(resident, position + 1));
  }
}

static void run_layer(Resident *resident) {
  const Position *positions = resident->schedule->positions.items;
  size_t count = resident->schedule->positions.count;
  Value next = min(add(resident->layer, 1), resident->schedule->layers - 1);
  for (size_t i = 0; i < count; i++) add_spans(resident, &positions[i], resident->layer);
  for (size_t i = 0; i < count; i++) add_spans(resident, &positions[i], next);
  for (size_t i = 0; i < count; i++) {
    if (i + 1 < count && holds_attention(&positions[i + 1]))
      run_attention(resident, ++i);
    else
      run_products(resident, i, truth(true));
  }
}

static void fill_tables(Resident *resident) {
  const ResidentSchedule *schedule = resident->schedule;
  uint32_t threads = resident->env->target->resident_threads;
  if (!schedule->tables.count) return;
  resident->tables = shared_array(U32, (uint32_t)schedule->tables.count, schedule->layers);
  KIR_FOR (layer, thread_index(resident->env->target, threads), schedule->layers, threads) {
    for (uint32_t table = 0; table < schedule->tables.count; table++) {
      const uint32_t *numbers = schedule->tables.items[table];
      Value own = value_of(numbers[0]);
      for (uint32_t i = 1; i < schedule->layers; i++)
        if (numbers[i] != numbers[i - 1]) own = choose(ge(layer, i), numbers[i], own);
      store(at(resident->tables, table), layer, own);
    }
  }
  barrier();
}

static void send_inputs(const Resident *resident) {
  const Target *target = resident->env->target;
  const Links *inputs = &resident->schedule->inputs;
  Value first =
      mad(resident->group, target->resident_threads, thread_index(target, target->resident_threads));
  for (const Link *link = inputs->items; link < END_OF(*inputs); link++) {
    Mailbox box = resident_mailbox(resident, link);
    uint32_t pairs = divide_up(layout_span(resident->env->activations[link->activation].layout), 2);
    KIR_FOR (pair, first, pairs, target->resident_groups * target->resident_threads)
      mailbox_send(
          &box, pair,
          activation_load(resident->env, link->activation, KIR_READ_WRITE, 2, value_of(0), mul(pair, 2)));
  }
}

// Drivers would repeat read-only loads where they are used, which is just before results are sent.
static Step load_step(void) {
  Array control = control_words();
  Value end = add(load(control, (uint32_t)CONTROL_POSITION), load(control, (uint32_t)CONTROL_ROWS));
  return (Step){sub(end, 1), value_of(1), load(control, (uint32_t)CONTROL_CONTEXT)};
}

Launch resident_kernel(Arena *arena, const KernelSpec *spec) {
  const Target *target = spec->env->target;
  kir_begin(arena, target->resident_threads);
  Resident resident = {
      spec->env,  spec->layers, spec->output, load_step(), built_in(KIR_GROUP_X, target->resident_groups),
      value_of(0)};
  resident.patience = variable(target->resident_patience);
  resident.ahead = prefetch_begin(target);
  resident.bursts = plan_bursts(target, spec->layers);
  send_inputs(&resident);
  fill_tables(&resident);
  KIR_FOR (layer, 0, spec->layers->layers, 1) {
    // Or drivers compute every stage's addresses before the loop, and run out of registers for them.
    disguise_lane(zero_after(layer));
    resident.layer = layer;
    run_layer(&resident);
  }
  prefetch_finish(&resident.ahead, spec->output);
  return (Launch){kir_end(), {target->resident_groups, 1, 1}, .never_overlaps = true};
}
