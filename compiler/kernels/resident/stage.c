#include "compiler/kernels/resident/stage.h"

Value per_layer(const Resident *resident, PerLayer number, Value layer) {
  if (number.table) return load(at(resident->tables, number.table_index), layer);
  return number.step ? mad(layer, number.step, number.base) : value_of(number.base);
}

Mailbox resident_mailbox(const Resident *resident, const Link *link) {
  return (Mailbox){resident->mailboxes, per_layer(resident, link->start, resident->layer),
                   per_layer(resident, link->tag, resident->layer), resident->patience};
}

const Link *link_find(const Links *links, uint32_t activation) {
  for (size_t i = 0; i < links->count; i++)
    if (links->items[i].activation == activation) return &links->items[i];
  return NULL;
}

static const Route *routes_of(const ResidentStage *stage) {
  const Resident *resident = stage->resident;
  const Links *sent = &stage->form->sent;
  uint32_t count = 0;
  for (size_t i = 0; i < sent->count; i++) count = larger(count, sent->items[i].activation + 1);
  Route *routes = NEW(kir_arena(), Route, count);
  for (const Link *link = sent->items; link < END_OF(*sent); link++) {
    routes[link->activation].to_memory = ne(per_layer(resident, link->to_memory, resident->layer), 0);
    if (link->is_awaited) routes[link->activation].mailbox = resident_mailbox(resident, link);
  }
  return routes;
}

Site stage_site(const ResidentStage *stage, bool is_prologue) {
  const Resident *resident = stage->resident;
  const Position *position = stage->position;
  StateAddress state = {
      is_prologue ? stage->form->prologue_state : stage->form->core.state,
      per_layer(resident, is_prologue ? position->prologue_state : position->state, resident->layer)};
  // With read-only access, the driver would move early loads back to their uses.
  return (Site){resident->env, resident->step, per_layer(resident, position->constants, resident->layer),
                state,         KIR_READ_WRITE, routes_of(stage)};
}

static void receive_term(const Evaluation *e, const Mailbox *box, Value needed, Value *items) {
  uint32_t pairs_in_item = e->lanes / 2, count = e->items * pairs_in_item;
  Value *indices = VALUES(count), *pairs = VALUES(count);
  for (uint32_t i = 0; i < count; i++)
    indices[i] = add(quot(evaluation_place_in_range(e, i / pairs_in_item), 2), i % pairs_in_item);
  mailbox_receive(box, needed, indices, count, pairs);
  for (uint32_t item = 0; item < e->items; item++, pairs += pairs_in_item)
    items[item] = e->lanes == 2
                      ? pairs[0]
                      : vec4(part(pairs[0], 0), part(pairs[0], 1), part(pairs[1], 0), part(pairs[1], 1));
}

void stage_receive(const ResidentStage *stage, const Evaluation *e, Value needed) {
  const Links *received = &stage->form->received;
  for (const Link *link = received->items; link < END_OF(*received); link++) {
    for (size_t i = 0; i < e->block->terms.count; i++) {
      const Term *term = &e->block->terms.items[i];
      if (term->kind != OP_INPUT || term->activation != link->activation) continue;
      Mailbox box = resident_mailbox(stage->resident, link);
      receive_term(e, &box, needed, evaluation_fetched(e, i));
    }
  }
}

void stage_burst(const ResidentStage *stage, Value progress) {
  const Resident *resident = stage->resident;
  const Position *positions = resident->schedule->positions.items;
  size_t count = resident->schedule->positions.count, own = stage->position - positions;
  if (!holds_attention(stage->position))
    burst_collect(&resident->ahead, &resident->bursts[(own + count - 1) % count]);
  burst_start(&resident->ahead, &resident->bursts[own], progress);
}

// If a burst's words had to last through attention, drivers would copy them, and so wait for them, before the
// results were sent.
void stage_end(const ResidentStage *stage) {
  const Resident *resident = stage->resident;
  const Position *next = stage->position + 1;
  if (next == END_OF(resident->schedule->positions) || !holds_attention(next)) return;
  const Burst *own = &resident->bursts[stage->position - resident->schedule->positions.items];
  burst_collect(&resident->ahead, own);
  burst_clear(own);
}
