// A product in the resident kernel. Every workgroup receives the whole input, and does the prologue for
// itself.
#include "compiler/kernels/matvec.h"
#include "compiler/kernels/resident/stage.h"

enum { MOST_REGISTERS = 200 }; // for one turn's units and their sums

static uint32_t groups_for(Form *form, uint32_t strips) {
  uint32_t groups = 0;
  for (Piece *piece = form->pieces.items; piece < END_OF(form->pieces); piece++) {
    piece->first_group = groups;
    groups += divide_up(piece->matrix.strips, strips);
  }
  return groups;
}

bool resident_arrange_product(Form *form) {
  const Target *target = form->core.env->target;
  const Block *block = form->prologue ? form->prologue->blocks.items : NULL;
  if (form->pieces.count > target->resident_groups ||
      (block &&
       (form->prologue->blocks.count > 1 || (block->mean_group && block->mean_group != block->layout.width))))
    return false;
  for (form->strips = 1; groups_for(form, form->strips) > target->resident_groups;) form->strips++;
  for (size_t i = 0; i < form->pieces.count; i++)
    if (form->strips * (unit_registers(form->pieces.items[i].matrix.format) + 4) > MOST_REGISTERS)
      return false;
  return form->strips * STRIP_ROWS / 4 <= target->resident_threads;
}

static uint32_t busy_groups(const Form *form) {
  const Piece *last = &form->pieces.items[form->pieces.count - 1];
  return last->first_group + divide_up(last->matrix.strips, form->strips);
}

Value resident_has_strips(const Resident *resident, const Form *form) {
  return lt(resident->group, busy_groups(form));
}

typedef struct {
  const ResidentStage *stage;
  Projection projection;
  Matvec matvec;
  // A workgroup with no strips holds nobody up, so a mailbox could be reused before it had looked.
  Value waits;
  Value *computed; // by turn, if there is a prologue other than a norm
} Product;

static const Term *store_of(const Block *block, uint32_t activation) {
  const Term *term = block->terms.items;
  while (term->kind != OP_STORE || term->activation != activation) term++;
  return term;
}

// The workgroups share out the sending of what later stages need.
static void run_prologue(Product *product) {
  const ResidentStage *stage = product->stage;
  const Matvec *matvec = &product->matvec;
  const Block *block = stage->form->prologue->blocks.items;
  Value *places = VALUES(matvec->turns);
  for (uint32_t turn = 0; turn < matvec->turns; turn++)
    places[turn] =
        choose(lt(matvec_tile(matvec, value_of(turn)), matvec->projection->matrix.tiles),
               mul(matvec_pair_index(matvec, value_of(turn)), 2), round_up(block->layout.width, 2));
  Site site = stage_site(stage, true);
  Evaluation e = evaluation_of(&site, block, 2, value_of(0), matvec->turns, places);
  e.team = e.threads = matvec->threads;
  evaluation_fetch(&e);
  prepare_to_wait();
  stage_receive(stage, &e, product->waits);
  evaluation_compute(&e);
  product->computed = VALUES(matvec->turns);
  for (uint32_t turn = 0; turn < matvec->turns; turn++) {
    product->computed[turn] = choose(lt(places[turn], block->layout.width),
                                     evaluation_result(&e, store_of(block, stage->form->input), turn), 0);
    KIR_IF (eq(rem(matvec_tile(matvec, value_of(turn)), busy_groups(stage->form)), stage->resident->group)) {
      for (const Term *term = block->terms.items; term < END_OF(block->terms); term++)
        if (term->kind == OP_STORE) evaluation_store_term(&e, term, turn);
    }
  }
}

static void receive_pairs(const Product *product, Value first_turn, uint32_t turns, bool is_first,
                          Value *pairs, Value *gains) {
  const ResidentStage *stage = product->stage;
  const Matvec *matvec = &product->matvec;
  const Formula *norm = product->projection.norm;
  uint32_t activation = norm ? norm->norm_input : stage->form->input;
  uint32_t sent = divide_up(stage->resident->env->activations[activation].layout.width, 2);
  Value *wanted = VALUES(turns), *indices = VALUES(turns);
  for (uint32_t i = 0; i < turns; i++) {
    gains[i] = matvec_pair_gains(matvec, add(first_turn, i));
    wanted[i] = matvec_pair_index(matvec, add(first_turn, i));
    indices[i] = sent % (TILE_COLUMNS / 2) ? min(wanted[i], sent - 1) : wanted[i]; // nobody sends the padding
  }
  if (is_first) prepare_to_wait();
  Mailbox box = resident_mailbox(stage->resident, link_find(&stage->form->received, activation));
  mailbox_receive(&box, product->waits, indices, turns, pairs);
  for (uint32_t i = 0; sent % (TILE_COLUMNS / 2) && i < turns; i++)
    pairs[i] = choose(lt(wanted[i], sent), pairs[i], 0);
}

static MatvecInput take_input(Product *product, Value first_turn, uint32_t turns, bool is_first) {
  Value *pairs = VALUES(turns), *gains = VALUES(turns);
  if (is_first && product->stage->form->prologue && !product->projection.norm) run_prologue(product);
  if (!product->computed) receive_pairs(product, first_turn, turns, is_first, pairs, gains);
  for (uint32_t i = 0; product->computed && i < turns; i++) {
    pairs[i] = product->computed[0];
    for (uint32_t turn = 1; turn < product->matvec.turns; turn++)
      pairs[i] = choose(eq(add(first_turn, i), turn), product->computed[turn], pairs[i]);
  }
  return matvec_input_of_pairs(&product->matvec, first_turn, turns, pairs, gains);
}

// Depends on all of the units' loads, so that the wait for them comes before the next burst and not after.
static Value once_loaded(const Unit *units, uint32_t count) {
  Value all = value_of(0);
  for (uint32_t i = 0; i < count; i++)
    for (size_t j = 0; j < UNIT_PARTS; j++)
      if (units[i].parts[j]) all = bit_or(all, part(units[i].parts[j], 0));
  return all;
}

// Units are taken turn by turn, and loaded in as few batches of `room` as there can be.
static void multiply_unrolled(Product *product, uint32_t room) {
  Matvec *matvec = &product->matvec;
  uint32_t count = matvec->strips * matvec->turns, loaded = 0;
  Unit *units = NEW(kir_arena(), Unit, count);
  MatvecInput input = {0};
  for (uint32_t used = 0; used < count; used++) {
    uint32_t batch = smaller(count - loaded, room), strip = used % matvec->strips;
    bool loads = batch && loaded + batch <= used + room;
    for (uint32_t end = loads ? loaded + batch : 0; loaded < end; loaded++)
      units[loaded] = matvec_load(matvec, loaded % matvec->strips, value_of(loaded / matvec->strips));
    if (used == 0) input = take_input(product, value_of(0), matvec->turns, true);
    matvec_multiply(matvec, strip, &input, used / matvec->strips, &units[used]);
    if (loads && loaded == count) {
      uint32_t pending = used ? batch : 1; // the wait for the input was one for the first batch too
      stage_burst(product->stage, bit_or(once_loaded(units + count - pending, pending),
                                         bitcast(U32, part(input.sums[strip], 0))));
    }
  }
  matvec_add_input(matvec, &input);
}

// A stage this large is bound by memory, and a batch's loads are enough to keep that busy.
static void multiply_in_loop(Product *product, uint32_t room) {
  Matvec *matvec = &product->matvec;
  uint32_t most = larger(room / matvec->strips, 1),
           turns = divide_up(matvec->turns, divide_up(matvec->turns, most));
  if (product->stage->form->prologue && !product->projection.norm)
    run_prologue(product);
  else
    prepare_to_wait();
  KIR_FOR (first, 0, matvec->turns, turns) {
    Unit *units = NEW(kir_arena(), Unit, matvec->strips * turns);
    for (uint32_t i = 0; i < matvec->strips * turns; i++)
      units[i] = matvec_load(matvec, i % matvec->strips, add(first, i / matvec->strips));
    MatvecInput input = take_input(product, first, turns, false);
    for (uint32_t i = 0; i < matvec->strips * turns; i++)
      matvec_multiply(matvec, i % matvec->strips, &input, i / matvec->strips, &units[i]);
    matvec_add_input(matvec, &input);
  }
  stage_burst(product->stage, value_of(matvec->sums[0]));
}

// A layer's code has to fit the instruction cache, and a rare form's has to be fetched from memory each time.
static uint32_t most_unrolled(const ResidentStage *stage, const WeightFormat *format) {
  uint32_t units = stage->resident->env->target->resident_unroll;
  if (form_is_rare(stage->position, stage->form)) units /= 4;
  if (format->curve || format_has_palette(format)) return units / 3;
  return format->levels == LEVELS_COMPANDED ? units * 3 / 4 : units;
}

static void run_piece(const ResidentStage *stage, const Piece *piece) {
  const Resident *resident = stage->resident;
  const Target *target = resident->env->target;
  const Form *form = stage->form;
  Site site = stage_site(stage, false);
  Product product = {stage, .waits = resident_has_strips(resident, form)};
  product.projection = (Projection){
      .env = site.env,
      .matrix = piece->matrix,
      .step = site.step,
      .matrix_start = add(per_layer(resident, stage->position->matrix, resident->layer), piece->offset),
      .constants = site.constants,
      .state = site.state,
      .weight_access = site.access,
      .norm = form->core.norm,
      .epilogue = form->core.formula,
      .routes = site.routes};
  Matvec *matvec = &product.matvec;
  *matvec = matvec_of(&product.projection, 1, target->resident_threads, form->strips,
                      sub(resident->group, piece->first_group));
  uint32_t room = larger(target->resident_registers / unit_registers(piece->matrix.format), 1);
  uint32_t most = most_unrolled(stage, piece->matrix.format);
  matvec_begin(matvec);
  if (matvec->strips * matvec->turns <= most)
    multiply_unrolled(&product, room);
  else
    multiply_in_loop(&product, smaller(room, larger(most, 1)));
  matvec_finish(matvec);
  stage_end(stage);
}

// The workgroups past the last piece run its code too, for the sake of its prefetching.
void resident_product(const ResidentStage *stage) {
  const Resident *resident = stage->resident;
  const Piece *pieces = stage->form->pieces.items, *last = pieces + stage->form->pieces.count - 1;
  for (const Piece *piece = pieces; piece <= last; piece++) {
    Value is_before_next = piece == last ? truth(true) : lt(resident->group, piece[1].first_group);
    KIR_IF (both(ge(resident->group, piece->first_group), is_before_next)) run_piece(stage, piece);
  }
}
