// Attention in the resident kernel. A workgroup receives the heads of its own task, and does their prologue.
#include "compiler/kernels/resident/stage.h"

static const Block *block_storing(const Formula *formula, uint32_t activation, const Term **store) {
  for (size_t i = 0; formula && i < formula->blocks.count; i++) {
    const Block *block = &formula->blocks.items[i];
    for (*store = block->terms.items; *store < END_OF(block->terms); ++*store)
      if ((*store)->kind == OP_STORE && (*store)->activation == activation) return block;
  }
  return NULL;
}

bool resident_arrange_attention(const Form *form) {
  const AttentionShape *shape = &form->core.attention;
  for (size_t i = 0; form->prologue && i < form->prologue->blocks.count; i++) {
    const Block *block = &form->prologue->blocks.items[i];
    size_t stores = 0;
    for (const Term *term = block->terms.items; term < END_OF(block->terms); term++) {
      bool is_for_attention = term->activation == form->input || term->activation == form->keys ||
                              term->activation == form->values;
      if (term->kind == OP_STORE && (!is_for_attention || stores++)) return false;
    }
    if (block->mean_group && block->mean_group != shape->head_size) return false;
  }
  return attention_plan_resident(&form->core).row_tiles * shape->kv_heads <=
         form->core.env->target->resident_groups;
}

// Tasks go to the last workgroups first, which have the least to do for the stage before.
static AttentionTask own_task(const Resident *resident, const Attention *attention) {
  uint32_t kv_heads = attention->shape.kv_heads, row_tiles = attention->plan.row_tiles;
  Value index = sub(resident->env->target->resident_groups - 1, resident->group);
  return attention_task(attention, rem(index, kv_heads), rem(quot(index, kv_heads), row_tiles),
                        quot(index, kv_heads * row_tiles));
}

SplitAttention resident_attention_begin(const ResidentStage *stage, Value is_form,
                                        const SplitAttention *other) {
  const Resident *resident = stage->resident;
  const Form *form = stage->form;
  Mailbox *boxes = NEW(kir_arena(), Mailbox, 2);
  boxes[0] = boxes[1] = resident_mailbox(resident, link_find(&form->sent, form->output));
  boxes[0].start = value_of(form->partials_start);
  Attention *attention = NEW(kir_arena(), Attention, 1);
  *attention = (Attention){resident->env,
                           form->core.attention,
                           attention_plan_resident(&form->core),
                           1,
                           resident->step,
                           stage_site(stage, false).state,
                           .partials_box = &boxes[0],
                           .outbox = &boxes[1],
                           .cache_is_complete = form->borrows_cache};
  AttentionTask task = own_task(resident, attention);
  task.active = both(is_form, task.active);
  return split_attention_begin(attention, task, other);
}

// Some of this token's heads. They take whole subgroups.
typedef struct {
  uint32_t activation, heads, first_row; // the last is among the fresh rows
} FreshHeads;

// The lanes that share a head. Each has a run of eight elements, or a few.
static uint32_t lanes_per_head(const AttentionShape *shape) {
  uint32_t lanes = 4;
  while (lanes < smaller(shape->head_stride / 8, 32)) lanes *= 2;
  return lanes;
}

// Where the stage has no prologue for them, the heads pass through as they came.
static Block plain_block(const Resident *resident, uint32_t activation) {
  Block block = {resident->env->activations[activation].layout};
  PUSH(kir_arena(), block.terms,
       (Term){OP_INPUT, .activation = activation, .width = block.layout.width,
              .view = view_from(0, block.layout.width)});
  PUSH(kir_arena(), block.terms, (Term){OP_STORE, .activation = activation});
  return block;
}

static void receive_heads(const ResidentStage *stage, const SplitAttention *split, FreshHeads part,
                          Value slot, Array fresh) {
  const Attention *attention = split->attention;
  uint32_t lanes = lanes_per_head(&attention->shape), runs = attention->shape.head_stride / 8,
           items = 4 * divide_up(runs, lanes);
  Block plain = plain_block(stage->resident, part.activation);
  const Term *store;
  const Block *block = block_storing(stage->form->prologue, part.activation, &store);
  bool is_computed = block != NULL, is_query = part.activation == stage->form->input;
  if (!is_computed) store = &(block = &plain)->terms.items[1];

  Value row = min(quot(slot, lanes), part.heads - 1), *places = VALUES(items);
  Value head = is_query ? query_row(attention, &split->task, row).head : split->task.kv_head;
  for (uint32_t i = 0; i < items; i++) {
    Value run = add(rem(slot, lanes), i / 4 * lanes);
    places[i] = choose(lt(run, runs), mad(mad(head, runs, run), 8, i % 4 * 2), layout_span(block->layout));
  }
  Site site = stage_site(stage, true);
  Evaluation e = evaluation_of(&site, block, 2, value_of(0), items, places);
  e.team = lanes;
  e.threads = attention->plan.threads;
  if (is_computed) evaluation_fetch(&e);
  stage_receive(stage, &e, truth(true));
  evaluation_compute(&e);
  KIR_IF (lt(slot, part.heads * lanes)) {
    for (uint32_t i = 0; i < items; i += 4) {
      Value run = add(rem(slot, lanes), i / 4 * lanes), words[4];
      for (uint32_t j = 0; j < 4; j++) words[j] = pack_halves(evaluation_result(&e, store, i + j));
      KIR_IF (lt(run, runs)) store(at(fresh, add(row, part.first_row)), run, vector(4, words));
    }
    // One of the tasks that share a key adds it to the cache.
    if (is_computed && !is_query)
      KIR_IF (eq(bit_or(split->task.first_row, split->task.split), 0))
        for (uint32_t i = 0; i < items; i++) evaluation_store_term(&e, store, i);
  }
}

static Array receive_fresh(const ResidentStage *stage, const SplitAttention *split) {
  const AttentionShape *shape = &split->attention->shape;
  const Form *form = stage->form;
  uint32_t threads = split->attention->plan.threads, first = 0;
  Array fresh = shared_array(U32X4, SPLIT_FRESH_ROWS, shape->head_stride / 8);
  FreshHeads parts[] = {{form->input, smaller(shape->heads / shape->kv_heads, SPLIT_ROWS), 0},
                        {form->keys, 1, SPLIT_FRESH_KEY},
                        {form->values, 1, SPLIT_FRESH_VALUE}};
  Value thread = thread_index(stage->resident->env->target, threads);
  for (const FreshHeads *part = parts; part < parts + (form->borrows_cache ? 1 : COUNT_OF(parts)); part++) {
    uint32_t slots = round_up(part->heads * lanes_per_head(shape), 32);
    KIR_FOR (slot, rem(add(thread, threads - first), threads), slots, threads)
      receive_heads(stage, split, *part, slot, fresh);
    first = (first + slots) % threads;
  }
  barrier();
  return fresh;
}

static void merge(const Resident *resident, const Attention *attention) {
  const Target *target = resident->env->target;
  uint32_t pieces = attention_merge_pieces(&attention->shape);
  KIR_IF (attention_is_merged(attention)) {
    KIR_FOR (piece, resident->group, pieces, target->resident_groups) {
      attention_merge(attention, target->resident_threads, value_of(0), piece);
      if (pieces > target->resident_groups) barrier();
    }
  }
}

void resident_attention_finish(const ResidentStage *stage, SplitAttention *split, Value goes_on) {
  prepare_to_wait();
  KIR_IF (split->task.active) {
    split_attention_arrange(split);
    split_attention_finish(split, receive_fresh(stage, split));
  }
  // Everyone waits for an input, so that the burst starts when attention's own have got through.
  Mailbox box = resident_mailbox(stage->resident, stage->form->received.items);
  Value index = value_of(0), pair;
  mailbox_receive(&box, both(goes_on, negation(split->task.active)), &index, 1, &pair);
  stage_burst(stage, pair);
  prepare_to_wait();
  merge(stage->resident, split->attention);
}
