// Follows each result of a run from the stage that writes it to those that read it.
//
// A result travels by mailbox to a core or a prologue. An epilogue reads memory, so it can only take what
// came before the run, or what the same invocation stored in an earlier epilogue, as it does the residual
// stream.
#include "compiler/backend/resident_schedule.h"

enum { BEFORE_RUN = INT32_MAX, NEVER = INT32_MAX };

// The mailbox of an activation that a position writes, or that came before the run.
typedef struct {
  uint32_t position, activation;
  bool is_prologue;
  uint32_t start;
} Box;

typedef struct {
  uint32_t stage; // of the run, or BEFORE_RUN
  bool is_prologue;
  uint32_t block;
  uint32_t activation;
  uint32_t first_reader; // by mailbox, or NEVER
  uint32_t last_reader;
} Write;

typedef struct {
  Arena *arena;
  const Placement *part;
  Run *run;
  LIST(Box) boxes;
  LIST(Write) writes; // in order
  bool *is_written;   // by activation, anywhere in the run
} Linker;

static Form *form_at(const Linker *linker, uint32_t stage) {
  const Placed *placed = &linker->run->stages.items[stage];
  return &linker->run->schedule.positions.items[placed->position].forms.items[placed->form];
}

static uint32_t layer_at(const Linker *linker, uint32_t stage) {
  return linker->run->stages.items[stage].layer;
}

static Link *link_in(const Linker *linker, Links *links, uint32_t activation) {
  for (size_t i = 0; i < links->count; i++)
    if (links->items[i].activation == activation) return &links->items[i];
  PUSH(linker->arena, *links, (Link){activation});
  return &links->items[links->count - 1];
}

static uint32_t reserve(const Linker *linker, uint32_t pairs) {
  uint32_t start = linker->run->mailbox_words;
  linker->run->mailbox_words += mailbox_bytes(pairs) / 4;
  return start;
}

static uint32_t box_start(Linker *linker, Box wanted) {
  for (const Box *box = linker->boxes.items; box < END_OF(linker->boxes); box++)
    if (box->position == wanted.position && box->activation == wanted.activation &&
        box->is_prologue == wanted.is_prologue)
      return box->start;
  wanted.start =
      reserve(linker, round_up(layout_span(linker->part->env->activations[wanted.activation].layout), 4) / 2);
  PUSH(linker->arena, linker->boxes, wanted);
  return wanted.start;
}

static bool stores(const Formula *formula, uint32_t activation) {
  for (size_t i = 0; formula && i < formula->blocks.count; i++)
    for (size_t j = 0; j < formula->blocks.items[i].terms.count; j++) {
      const Term *term = &formula->blocks.items[i].terms.items[j];
      if (term->kind == OP_STORE && term->activation == activation) return true;
    }
  return false;
}

// What came before the run goes where a layer before the first would have put it, so that all layers look
// alike.
static Box box_of(const Linker *linker, const Write *write) {
  if (write->stage != BEFORE_RUN)
    return (Box){linker->run->stages.items[write->stage].position, write->activation, write->is_prologue};
  uint32_t last = 0;
  while (last + 1 < linker->run->stages.count && layer_at(linker, last + 1) == 0) last++;
  bool is_alike = stores(form_at(linker, last)->core.formula, write->activation);
  return (Box){is_alike ? linker->run->stages.items[last].position : BEFORE_RUN, write->activation};
}

static Write *last_write(Linker *linker, uint32_t activation) {
  for (size_t i = linker->writes.count; i--;)
    if (linker->writes.items[i].activation == activation) return &linker->writes.items[i];
  PUSH(linker->arena, linker->writes, (Write){BEFORE_RUN, .activation = activation, .first_reader = NEVER});
  return &linker->writes.items[linker->writes.count - 1];
}

static Link *sender_of(const Linker *linker, const Write *write) {
  Links *links =
      write->stage == BEFORE_RUN ? &linker->run->schedule.inputs : &form_at(linker, write->stage)->sent;
  return link_in(linker, links, write->activation);
}

static void address(Linker *linker, const Write *write, Link *link, uint32_t layer) {
  uint32_t tag =
      linker->run->schedule.first_tag + (write->stage == BEFORE_RUN ? -1U : layer_at(linker, write->stage));
  per_layer_set(linker->arena, &link->start, layer, box_start(linker, box_of(linker, write)));
  per_layer_set(linker->arena, &link->tag, layer, tag);
}

static void receive(Linker *linker, uint32_t stage, uint32_t activation) {
  Write *write = last_write(linker, activation);
  write->first_reader = smaller(write->first_reader, stage);
  write->last_reader = stage;
  sender_of(linker, write)->is_awaited = true;
  address(linker, write, link_in(linker, &form_at(linker, stage)->received, activation),
          layer_at(linker, stage));
}

static void add_write(Linker *linker, Write write) {
  write.first_reader = NEVER;
  PUSH(linker->arena, linker->writes, write);
  per_layer_set(linker->arena, &sender_of(linker, &write)->to_memory, layer_at(linker, write.stage), 0);
}

static void keep_in_memory(const Linker *linker, const Write *write) {
  if (write->stage != BEFORE_RUN)
    per_layer_set(linker->arena, &sender_of(linker, write)->to_memory, layer_at(linker, write->stage), 1);
}

static bool has_same_owners(const Form *a, const Form *b) {
  const Block *x = a->core.formula->blocks.items, *y = b->core.formula->blocks.items;
  return a->pieces.count == 1 && b->pieces.count == 1 && a->core.formula->blocks.count == 1 &&
         b->core.formula->blocks.count == 1 && a->strips == b->strips && x->members == y->members;
}

static bool link_read(Linker *linker, uint32_t stage, bool is_prologue, const Block *block,
                      const Term *term) {
  if (!linker->is_written[term->activation]) return true;
  if (term->kind != OP_INPUT ||
      !term_reads_in_place(term, block, &linker->part->env->activations[term->activation]))
    return false;
  if (is_prologue) {
    receive(linker, stage, term->activation);
    return true;
  }
  const Write *write = last_write(linker, term->activation);
  keep_in_memory(linker, write);
  return write->stage == BEFORE_RUN ||
         (!write->is_prologue && !form_is_attention(form_at(linker, write->stage)) &&
          has_same_owners(form_at(linker, write->stage), form_at(linker, stage)));
}

static bool link_formula(Linker *linker, uint32_t stage, bool is_prologue, const Formula *formula) {
  for (int writes = 0; formula && writes < 2; writes++) {
    for (uint32_t i = 0; i < formula->blocks.count; i++) {
      const Block *block = &formula->blocks.items[i];
      for (const Term *term = block->terms.items; term < END_OF(block->terms); term++) {
        if (!writes && term_reads_activation(term) && !link_read(linker, stage, is_prologue, block, term))
          return false;
        if (writes && term->kind == OP_STORE)
          add_write(linker, (Write){stage, is_prologue, i, term->activation});
      }
    }
  }
  return true;
}

static bool link_stage(Linker *linker, uint32_t stage) {
  Form *form = form_at(linker, stage);
  if (form->core.norm)
    receive(linker, stage, form->core.norm->norm_input);
  else if (!link_formula(linker, stage, true, form->prologue))
    return false;
  uint32_t inputs[] = {form->input, form->keys, form->values};
  for (size_t i = 0; i < (form_is_attention(form) && !form->borrows_cache ? 3U : 1U); i++) {
    if (stores(form->prologue, inputs[i])) continue;
    // A cache's fresh row has to come from the stage just before, or it could be another layer's.
    if (i && last_write(linker, inputs[i])->stage != stage - 1) return false;
    receive(linker, stage, inputs[i]);
  }
  if (!form_is_attention(form)) return link_formula(linker, stage, false, form->core.formula);
  add_write(linker, (Write){stage, .activation = form->output});
  if (!form->partials_start) {
    AttentionPlan plan = attention_plan_resident(&form->core);
    form->partials_start = reserve(linker, attention_partial_pairs(&form->core, &plan));
  }
  return true;
}

// The first stage whose results prove that every workgroup is past this one's inputs.
static uint32_t settled_at(const Linker *linker, uint32_t stage) {
  const Form *form = form_at(linker, stage);
  if (form_is_attention(form))
    return settled_at(linker, stage + 1); // the idle workgroups wait for its input too
  uint32_t settled = 0;
  for (uint32_t block = 0; block < form->core.formula->blocks.count; block++) {
    uint32_t first = NEVER;
    for (const Write *write = linker->writes.items; write < END_OF(linker->writes); write++)
      if (write->stage == stage && !write->is_prologue && write->block == block)
        first = smaller(first, write->first_reader);
    // A task of attention sees only some heads.
    settled =
        larger(settled, first != NEVER && form_is_attention(form_at(linker, first)) ? first + 1 : first);
  }
  return settled;
}

// Each stage must wait for the one before, and no mailbox may be written again until its last reader has
// settled.
static bool is_safe(Linker *linker) {
  const Write *writes = linker->writes.items, *end = writes + linker->writes.count;
  bool *is_awaited = NEW(linker->arena, bool, linker->run->stages.count);
  for (const Write *write = writes; write < end; write++) {
    if (write->first_reader == NEVER) continue;
    if (write->stage != BEFORE_RUN && !write->is_prologue)
      is_awaited[write->stage] |= write->first_reader == write->stage + 1;
    uint32_t start = box_start(linker, box_of(linker, write));
    const Write *next = write + 1;
    while (next < end && !(next->activation == write->activation && sender_of(linker, next)->is_awaited &&
                           box_start(linker, box_of(linker, next)) == start))
      next++;
    for (uint32_t reader = write->first_reader; next < end && reader <= write->last_reader; reader++)
      if (settled_at(linker, reader) > next->stage) return false;
  }
  for (size_t i = 0; i + 1 < linker->run->stages.count; i++)
    if (!is_awaited[i]) return false;
  return true;
}

static void note_write(void *user, uint32_t activation, bool writes) { ((bool *)user)[activation] |= writes; }

// A stage waits for its oldest input first, while the newest is still being made.
static void order_received(Linker *linker, uint32_t stage) {
  Links *links = &form_at(linker, stage)->received;
  for (size_t i = 0; i + 1 < links->count; i++) {
    const Form *before = stage ? form_at(linker, stage - 1) : NULL;
    if (!before || !stores(before->core.formula, links->items[i].activation)) continue;
    Link newest = links->items[i];
    if (stores(before->core.formula, links->items[i + 1].activation)) continue;
    links->items[i] = links->items[i + 1];
    links->items[i + 1] = newest;
  }
}

bool run_link(Arena *arena, const Placement *part, Run *run) {
  const Plan *plan = &part->model->plan;
  Linker linker = {arena, part, run, .is_written = NEW(arena, bool, plan->activations.count)};
  for (size_t i = 0; i < run->stages.count; i++) {
    work_visit(&run->stages.items[i].stage->prologue, note_write, linker.is_written);
    core_visit(run->stages.items[i].stage, note_write, linker.is_written);
  }
  for (uint32_t stage = 0; stage < run->stages.count; stage++)
    if (!link_stage(&linker, stage)) return false;
  for (uint32_t activation = 0; activation < plan->activations.count; activation++) {
    if (!linker.is_written[activation] || !is_live_before(plan, run->end, activation)) continue;
    const Write *write = last_write(&linker, activation);
    if (write->stage != BEFORE_RUN && form_is_attention(form_at(&linker, write->stage))) return false;
    keep_in_memory(&linker, write);
  }
  for (const Write *write = linker.writes.items; write < END_OF(linker.writes); write++) {
    if (write->stage == BEFORE_RUN && write->first_reader == NEVER) continue;
    Link *sender = sender_of(&linker, write);
    if (sender->is_awaited)
      address(&linker, write, sender, write->stage == BEFORE_RUN ? 0 : layer_at(&linker, write->stage));
  }
  for (uint32_t stage = 0; stage < run->stages.count; stage++) order_received(&linker, stage);
  return is_safe(&linker);
}
