// A decode step is bound by the latency between stages. Here the stages of the ordinary kernels are joined by
// mailboxes instead of pipeline barriers, and each workgroup fetches later stages' weights while it computes.
//
// Two facts about NVIDIA's GPUs decide when it does. A subgroup counts its loads in flight instead of
// tracking each, so the first use of one waits for all. And while DRAM has a queue, mailbox traffic waits in
// it too. So each stage starts a burst just after its own inputs arrive, of about the size that DRAM delivers
// while it computes.
#include "compiler/kernels/resident.h"

#include "compiler/kernels/attention.h"
#include "compiler/kernels/lookahead.h"
#include "compiler/kernels/matvec.h"

typedef enum {
  BOX_RESIDUAL,
  BOX_QKV,
  BOX_PARTIALS,
  BOX_ATTENDED,
  BOX_MIDDLE,
  BOX_ACTIVATIONS,
  BOX_COUNT
} BoxId;

static const BoxId inboxes[LAYER_MATRICES] = {BOX_RESIDUAL, BOX_ATTENDED, BOX_MIDDLE, BOX_ACTIVATIONS};

// The offset of a mailbox among them all. That of BOX_COUNT is their size.
static uint32_t box_offset(const KernelEnv *env, BoxId id) {
  const ModelConfig *model = env->model;
  AttentionPlan plan = attention_plan_resident(env);
  const uint32_t pairs[BOX_COUNT] = {
      [BOX_RESIDUAL] = env->hidden_stride / 2,
      [BOX_QKV] = qkv_rows(model) / 2,
      [BOX_PARTIALS] = attention_partial_pairs(env, &plan, 1),
      [BOX_ATTENDED] = model->heads * model->head_dim / 2,
      [BOX_MIDDLE] = env->hidden_stride / 2,
      [BOX_ACTIVATIONS] = round_up(model->intermediate_size, TILE_COLUMNS) / 2,
  };
  uint32_t offset = 0;
  for (BoxId i = 0; i < id; i++) offset += mailbox_bytes(pairs[i]);
  return offset;
}

uint32_t resident_mailbox_bytes(const KernelEnv *env) { return box_offset(env, BOX_COUNT); }

static uint32_t strips_per_group(const Target *target, const MatrixShape *matrix) {
  return divide_up(matrix->strips, target->resident_groups);
}

bool resident_suits(const KernelEnv *env, const LayerShape *layer) {
  // A layer's code is unrolled. On an H100, 64 units beat the chain by a third, and 208 lose by half. Tables
  // would make it several times longer.
  enum { MOST_UNITS = 96 };
  const Target *target = env->target;
  uint32_t units = 0, teams = target->resident_threads / TILE_UNITS;
  for (size_t i = 0; i < LAYER_MATRICES; i++) {
    uint32_t strips = strips_per_group(target, &layer->matrices[i]);
    if (strips * STRIP_ROWS / 4 > target->resident_threads || format_has_table(layer->matrices[i].format))
      return false;
    units += strips * divide_up(layer->matrices[i].tiles, teams);
  }
  return units <= MOST_UNITS &&
         attention_plan_resident(env).row_tiles * env->model->kv_heads <= target->resident_groups;
}

typedef struct {
  const KernelEnv *env;
  Value group;
  Mailbox boxes[BOX_COUNT], next_residual;
  Projection projections[2 * LAYER_MATRICES]; // this layer's, then the next one's
  Matvec matvecs[LAYER_MATRICES];
  Attention attention;
  SplitAttention split;
  Lookahead ahead;
  uint32_t stage_ends[2 * LAYER_MATRICES]; // on the lookahead's cursor
} Layer;

// The lookahead's cursor after a burst during stage `which`. It stops short of that stage's next run.
static uint32_t after_burst(const Layer *layer, uint32_t cursor, size_t which, uint32_t kib) {
  uint32_t end = larger(cursor, layer->stage_ends[which]) + lookahead_rounds(&layer->ahead, kib);
  return smaller(end, layer->stage_ends[which + LAYER_MATRICES - 1]);
}

static void burst(Layer *layer, size_t which, uint32_t kib, Value progress) {
  uint32_t end = after_burst(layer, layer->ahead.cursor, which, kib);
  layer->ahead.cursor = larger(layer->ahead.cursor, layer->stage_ends[which]);
  lookahead_touch(&layer->ahead, end, progress);
}

static uint32_t burst_kib(const Target *target, size_t which) {
  const uint32_t sizes[] = {target->ahead_qkv_kib, target->ahead_output_kib, target->ahead_gated_kib,
                            target->ahead_down_kib};
  return sizes[which];
}

static Value has_strips(const Layer *layer, size_t which) {
  return lt(layer->matvecs[which].first_strip, layer->projections[which].matrix.strips);
}

// Keeps subgroups from spinning while one of their own workgroup still has results to send.
static void prepare_to_wait(void) { barrier(); }

static MatvecInput receive_input(Layer *layer, size_t which) {
  const Matvec *matvec = &layer->matvecs[which];
  uint32_t attended_pairs = layer->env->model->heads * layer->env->model->head_dim / 2;
  Value *indices = VALUES(matvec->turns), *gains = VALUES(matvec->turns), *pairs = VALUES(matvec->turns);
  for (uint32_t turn = 0; turn < matvec->turns; turn++) {
    gains[turn] = matvec_pair_gains(matvec, value_of(turn));
    indices[turn] = matvec_pair_index(matvec, value_of(turn));
    // Nobody sends the padding after the last head.
    if (which == LAYER_OUTPUT) indices[turn] = min(indices[turn], attended_pairs - 1);
  }
  prepare_to_wait();
  // A workgroup with no strips holds nobody up, so a mailbox could be reused before it had looked.
  mailbox_receive(&layer->boxes[inboxes[which]], has_strips(layer, which), indices, matvec->turns, pairs);
  for (uint32_t turn = 0; which == LAYER_OUTPUT && turn < matvec->turns; turn++)
    pairs[turn] = choose(lt(matvec_pair_index(matvec, value_of(turn)), attended_pairs), pairs[turn], 0);
  return matvec_input_of_pairs(matvec, value_of(0), matvec->turns, pairs, gains);
}

// Tasks go to the last workgroups first, which have the least to do for the QKV matrix.
static AttentionTask own_task(const Layer *layer, const Attention *attention) {
  uint32_t kv_heads = layer->env->model->kv_heads, row_tiles = attention->plan.row_tiles;
  Value index = sub(layer->env->target->resident_groups - 1, layer->group);
  return attention_task(attention, rem(index, kv_heads), rem(quot(index, kv_heads), row_tiles),
                        quot(index, kv_heads * row_tiles));
}

// Units are taken turn by turn, and loaded in as few batches as the registers allow.
static void project(Layer *layer, size_t which) {
  const Target *target = layer->env->target;
  Matvec *matvec = &layer->matvecs[which];
  uint32_t count = matvec->strips * matvec->turns, loaded = 0;
  uint32_t room = larger(target->resident_registers / unit_registers(matvec->projection->matrix.format), 1);
  Unit *units = NEW(kir_arena(), Unit, count);
  MatvecInput input = {0};
  matvec_begin(matvec);
  for (uint32_t used = 0; used < count; used++) {
    uint32_t batch = smaller(count - loaded, room);
    bool loads = batch && loaded + batch <= used + room;
    for (uint32_t end = loads ? loaded + batch : 0; loaded < end; loaded++)
      units[loaded] = matvec_load(matvec, loaded % matvec->strips, value_of(loaded / matvec->strips));
    if (used == 0) input = receive_input(layer, which);
    matvec_multiply(matvec, used % matvec->strips, &input, used / matvec->strips, &units[used]);
    if (!loads || loaded < count) continue;
    lookahead_collect(&layer->ahead);
    Value arrived =
        bit_xor(part(units[count - 1].parts[0], 0), bitcast(U32, part(input.sums[used % matvec->strips], 0)));
    burst(layer, which, burst_kib(target, which), arrived);
  }
  matvec_add_input(matvec, &input);
  matvec_finish(matvec);
}

// Everyone waits for a query, so that the burst starts when attention's own inputs have got through.
static void attend(Layer *layer) {
  prepare_to_wait();
  split_attention_finish(&layer->split);
  Value index = value_of(0), pair;
  mailbox_receive(&layer->boxes[BOX_QKV],
                  both(has_strips(layer, LAYER_OUTPUT), negation(layer->split.task.active)), &index, 1,
                  &pair);
  burst(layer, LAYER_QKV, layer->env->target->ahead_attention_kib, pair);
}

static void merge(const Layer *layer) {
  const Target *target = layer->env->target;
  const Attention *attention = &layer->attention;
  KIR_IF (attention_is_merged(attention)) {
    KIR_FOR (piece, layer->group, attention_merge_pieces(layer->env), target->resident_groups) {
      attention_merge(attention, target->resident_threads, value_of(0), piece);
      if (attention_merge_pieces(layer->env) > target->resident_groups) barrier();
    }
  }
}

static void run_layer(Layer *layer) {
  layer->split = split_attention_begin(&layer->attention, own_task(layer, &layer->attention));
  // A workgroup that attends, and has no strips here, spends the time on reading the cache.
  KIR_IF (either(has_strips(layer, LAYER_QKV), negation(layer->split.task.active))) project(layer, LAYER_QKV);
  attend(layer);
  prepare_to_wait();
  merge(layer);
  for (size_t which = LAYER_OUTPUT; which < LAYER_MATRICES; which++) project(layer, which);
}

static void describe_layer(Layer *layer, const KernelSpec *spec, const Projection *first, Value index,
                           Variable patience, const Lookahead *ahead) {
  const Target *target = spec->env->target;
  const LayerShape *shape = spec->layer;
  *layer = (Layer){spec->env, built_in(KIR_GROUP_X, target->resident_groups)};
  for (BoxId id = 0; id < BOX_COUNT; id++)
    layer->boxes[id] = (Mailbox){spec->env->mailboxes + box_offset(spec->env, id), add(index, 1), patience};
  layer->next_residual = (Mailbox){layer->boxes[BOX_RESIDUAL].offset, add(index, 2)};
  const Mailbox *outboxes[] = {&layer->boxes[BOX_QKV], &layer->boxes[BOX_MIDDLE],
                               &layer->boxes[BOX_ACTIVATIONS], &layer->next_residual};
  layer->ahead = *ahead;
  for (size_t i = 0; i < COUNT_OF(layer->projections); i++) {
    size_t which = i % LAYER_MATRICES;
    Value owner = i == which ? index : min(add(index, 1), sub(parameter(PARAMETER_LAYERS), 1));
    layer->projections[i] = (Projection){
        .env = spec->env,
        .matrix = shape->matrices[which],
        .step = first->step,
        .matrix_start =
            mad(owner, shape->matrix_stride, add(first->matrix_start, shape->matrix_offsets[which])),
        .norm_start = mad(owner, shape->norm_stride, add(first->norm_start, shape->norm_offsets[which])),
        .plane = add(first->plane, owner),
        .weight_access = KIR_READ_WRITE, // or the driver would move early loads back to their uses
        .outbox = outboxes[which],
    };
    Matvec *matvec = &layer->matvecs[which];
    if (i == which)
      *matvec = matvec_of(&layer->projections[i], 1, target->resident_threads,
                          strips_per_group(target, &shape->matrices[i]), layer->group);
    layer->stage_ends[i] =
        lookahead_add(&layer->ahead, &layer->projections[i], matvec->first_strip, matvec->strips);
  }
  // What the layer before has fetched of this one.
  uint32_t cursor = after_burst(layer, 0, LAYER_GATED, target->ahead_gated_kib);
  layer->ahead.cursor =
      after_burst(layer, cursor, LAYER_DOWN, target->ahead_down_kib) - layer->stage_ends[LAYER_DOWN];
  layer->ahead.unread = lookahead_rounds(ahead, target->ahead_down_kib);
  layer->attention = (Attention){.env = spec->env,
                                 .plan = attention_plan_resident(spec->env),
                                 .rows = 1,
                                 .step = first->step,
                                 .plane = add(first->plane, index),
                                 .inbox = &layer->boxes[BOX_QKV],
                                 .partials_box = &layer->boxes[BOX_PARTIALS],
                                 .outbox = &layer->boxes[BOX_ATTENDED]};
}

// Each quad of the residual stream belongs to one invocation throughout, so only its copies travel.
static void send_first_residual(Layer *layer) {
  Matvec *down = &layer->matvecs[LAYER_DOWN];
  matvec_begin(down);
  KIR_IF (down->quad.live)
    mailbox_send_quad(&layer->boxes[BOX_RESIDUAL], quot(down->quad.row, 4), down->quad.fetched);
}

Launch resident_kernel(Arena *arena, const KernelSpec *spec) {
  const Target *target = spec->env->target;
  kir_begin(arena, target->resident_threads);
  Projection first = projection_of(spec);
  Variable patience = variable(target->resident_patience);
  uint32_t most_kib = target->ahead_qkv_kib + target->ahead_attention_kib;
  for (size_t which = 0; which < LAYER_MATRICES; which++)
    most_kib = larger(most_kib, burst_kib(target, which));
  Lookahead ahead = lookahead_begin(target, target->resident_threads, most_kib);
  Layer layer;
  describe_layer(&layer, spec, &first, value_of(0), patience, &ahead);
  send_first_residual(&layer);
  KIR_FOR (index, 0, parameter(PARAMETER_LAYERS), 1) {
    // Or drivers compute every stage's addresses before the loop, and run out of registers for them.
    disguise_lane(zero_after(index));
    describe_layer(&layer, spec, &first, index, patience, &ahead);
    run_layer(&layer);
  }
  lookahead_finish(&layer.ahead, spec->env->mailboxes);
  return (Launch){kir_end(), {target->resident_groups, 1, 1}};
}
