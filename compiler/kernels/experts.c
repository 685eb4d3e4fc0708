#include "compiler/kernels/experts.h"

#include "compiler/kernels/activation.h"
#include "compiler/kernels/evaluation.h"

enum { THREADS = 128 };

// A group's row of the table.
enum { GROUP_EXPERT, GROUP_SIZE, GROUP_CHOICES };

static Array float_row(const KernelEnv *env, uint32_t activation, KirAccess access, Value token) {
  Array rows = work_array(access, F32, env->offsets[activation]);
  return at(rows_of(rows, activation_stride(&env->activations[activation])), token);
}

// A float of a whole number under 2^16, which adding 2^23 leaves in the low bits.
Value route_expert(const KernelEnv *env, uint32_t route, Value token, Value rank) {
  return bit_and(bitcast(U32, add(load(float_row(env, route, KIR_READ_ONLY, token), rank), 0x1p23)), 0xffff);
}

Value route_weight(const KernelEnv *env, uint32_t route, uint32_t chosen, Value token, uint32_t rank) {
  return load(float_row(env, route, KIR_READ_ONLY, token), chosen + rank);
}

// Routing

// Integers in the order of the floats, and in some order even for NaN, so that no two experts share a rank.
static Value ordered_bits(Value number) {
  Value bits = bitcast(U32, number);
  return bit_xor(bits, choose(lt(bits, 0x80000000U), 0x80000000U, 0xffffffffU));
}

// `keys` is padded to whole turns.
static Value rank_of(Array keys, uint32_t count, uint32_t turn, Value expert) {
  Value own = load(keys, expert);
  Variable rank = variable(0);
  KIR_FOR (first, 0, count, turn) {
    Value ahead = value_of(rank);
    for (uint32_t i = 0; i < turn; i++) {
      Value other = add(first, i), key = load(keys, other);
      ahead = add(ahead, choose(either(gt(key, own), both(eq(key, own), lt(other, expert))), 1, 0));
    }
    set(rank, ahead);
  }
  return value_of(rank);
}

static Value weight_of(Routing routing, Array scores, Array chosen, Value rank) {
  Value *own = VALUES(routing.chosen), score = load(scores, load(chosen, rank)), highest = score;
  for (uint32_t i = 0; i < routing.chosen; i++)
    highest = max(highest, own[i] = load(scores, load(chosen, i)));
  if (routing.is_sigmoid) {
    Value total = value_of(ROUTING_EPSILON);
    for (uint32_t i = 0; i < routing.chosen; i++) total = add(total, sigmoid_of(own[i]));
    return routing.normalizes ? quot(sigmoid_of(score), total) : sigmoid_of(score);
  }
  Variable total = variable(0.0);
  if (routing.normalizes)
    for (uint32_t i = 0; i < routing.chosen; i++)
      set(total, add(total, exp2_of(mul(sub(own[i], highest), LOG2_E))));
  else
    KIR_FOR (expert, 0, routing.experts, 1)
      set(total, add(total, exp2_of(mul(sub(load(scores, expert), highest), LOG2_E))));
  return quot(exp2_of(mul(sub(score, highest), LOG2_E)), total);
}

// Each expert counts those that are ahead of it, which takes two barriers however many are chosen.
Launch route_kernel(Arena *arena, const KernelSpec *spec) {
  enum { TURN = 16 };
  const KernelEnv *env = spec->env;
  Routing routing = spec->experts.routing;
  uint32_t padded = round_up(routing.experts, TURN);
  kir_begin(arena, THREADS);
  Value token = built_in(KIR_GROUP_X, 0), thread = built_in(KIR_THREAD, THREADS);
  return_if(ge(token, control_word(CONTROL_ROWS)));
  Array keys = shared_array(U32, padded);
  Array scores = shared_array(F32, padded);
  Array chosen = shared_array(U32, routing.chosen);
  Array stored_scores = at(
      rows_of(work_array(KIR_READ_ONLY, F32, spec->input), round_up(routing.experts, TILE_COLUMNS)), token);
  KIR_FOR (expert, thread, padded, THREADS) {
    Value key = ordered_bits(load(float_row(env, spec->activation, KIR_READ_ONLY, token), expert));
    store(keys, expert, choose(lt(expert, routing.experts), key, 0));
    store(scores, expert, load(stored_scores, expert));
  }
  barrier();
  KIR_FOR (expert, thread, routing.experts, THREADS) {
    Value rank = rank_of(keys, padded, TURN, expert);
    KIR_IF (lt(rank, routing.chosen)) store(chosen, rank, expert);
  }
  barrier();
  KIR_IF (lt(thread, routing.chosen)) {
    Array route = float_row(env, spec->experts.route, KIR_READ_WRITE, token);
    Value weight = weight_of(routing, scores, chosen, thread);
    store(route, thread, convert(KIR_F32, load(chosen, thread)));
    store(route, add(thread, routing.chosen), weight);
  }
  return (Launch){kir_end(), {spec->rows, 1, 1}};
}

// Grouping

// A group holds half as many again as an expert's fair share, so that few experts need a second.
void plan_groups(const Target *target, uint32_t rows, ExpertShape *shape) {
  uint32_t choices = rows * shape->routing.chosen, experts = shape->routing.experts;
  shape->capacity = rows > MATVEC_ROWS ? MATVEC_ROWS : 1;
  while (rows > MATVEC_ROWS && shape->capacity < target->gemm_tokens &&
         2 * shape->capacity * experts < 3 * choices)
    shape->capacity *= 2;
  shape->groups = (choices + smaller(experts, choices) * (shape->capacity - 1)) / shape->capacity;
}

uint64_t group_table_bytes(const ExpertShape *shape) {
  return 4ULL * shape->groups * (GROUP_CHOICES + shape->capacity);
}

static Array group_row(const ExpertShape *shape, KirAccess access, Value group) {
  return at(rows_of(work_array(access, U32, shape->table), GROUP_CHOICES + shape->capacity), group);
}

// A workgroup makes the groups of one expert. Each of its invocations takes a run of tokens.
typedef struct {
  const KernelSpec *spec;
  Value expert, thread, first_token, end_token;
} Grouping;

// Counts every expert's choices, and returns how many of them are the invocation's to list.
static Value count_choices(const Grouping *grouping, Array counts) {
  const ExpertShape *shape = &grouping->spec->experts;
  Variable own = variable(0);
  KIR_FOR (token, grouping->first_token, grouping->end_token, 1) {
    Value *experts = VALUES(shape->routing.chosen);
    for (uint32_t rank = 0; rank < shape->routing.chosen; rank++)
      experts[rank] = route_expert(grouping->spec->env, shape->route, token, value_of(rank));
    for (uint32_t rank = 0; rank < shape->routing.chosen; rank++) {
      relaxed_add(counts, min(experts[rank], shape->routing.experts - 1), 1);
      set(own, add(own, choose(eq(experts[rank], grouping->expert), 1, 0)));
    }
  }
  return value_of(own);
}

// The sum of the first `count` numbers, each divided by `divisor` and rounded up.
static Value sum_before(Array numbers, Value count, uint32_t divisor) {
  Variable sum = variable(0);
  KIR_FOR (i, 0, count, 1) set(sum, add(sum, quot(add(load(numbers, i), divisor - 1), divisor)));
  return value_of(sum);
}

static void list_choices(const Grouping *grouping, Value first_group, Value first_line) {
  const ExpertShape *shape = &grouping->spec->experts;
  Variable line = variable(first_line);
  KIR_FOR (token, grouping->first_token, grouping->end_token, 1) {
    Value *experts = VALUES(shape->routing.chosen);
    for (uint32_t rank = 0; rank < shape->routing.chosen; rank++)
      experts[rank] = route_expert(grouping->spec->env, shape->route, token, value_of(rank));
    for (uint32_t rank = 0; rank < shape->routing.chosen; rank++) {
      KIR_IF (eq(experts[rank], grouping->expert)) {
        store(group_row(shape, KIR_READ_WRITE, add(first_group, quot(line, shape->capacity))),
              add(rem(line, shape->capacity), GROUP_CHOICES), mad(token, shape->routing.chosen, rank));
        set(line, add(line, 1));
      }
    }
  }
}

// The last expert also empties the groups that are left over.
static void describe_groups(const Grouping *grouping, Value first_group, Value count) {
  const ExpertShape *shape = &grouping->spec->experts;
  Value end = choose(eq(grouping->expert, shape->routing.experts - 1), sub(shape->groups, first_group),
                     quot(add(count, shape->capacity - 1), shape->capacity));
  KIR_FOR (group, grouping->thread, end, THREADS) {
    Array row = group_row(shape, KIR_READ_WRITE, add(first_group, group));
    store(row, (uint32_t)GROUP_EXPERT, grouping->expert);
    store(row, (uint32_t)GROUP_SIZE,
          min(sub(count, min(mul(group, shape->capacity), count)), shape->capacity));
  }
}

// A counting sort, in which every workgroup counts for itself.
Launch grouping_kernel(Arena *arena, const KernelSpec *spec) {
  uint32_t experts = spec->experts.routing.experts, run = divide_up(spec->rows, THREADS);
  kir_begin(arena, THREADS);
  Grouping grouping = {spec, built_in(KIR_GROUP_X, experts), built_in(KIR_THREAD, THREADS)};
  grouping.first_token = mul(grouping.thread, run);
  grouping.end_token = min(add(grouping.first_token, run), control_word(CONTROL_ROWS));
  Array counts = shared_array(U32, experts);
  Array own_counts = shared_array(U32, THREADS);
  KIR_FOR (expert, grouping.thread, experts, THREADS) store(counts, expert, 0);
  barrier();
  Value own = count_choices(&grouping, counts);
  store(own_counts, grouping.thread, own);
  barrier();
  Value first_group = sum_before(counts, grouping.expert, spec->experts.capacity);
  Value first_line = sum_before(own_counts, grouping.thread, 1);
  list_choices(&grouping, first_group, first_line);
  describe_groups(&grouping, first_group, load(counts, grouping.expert));
  return (Launch){kir_end(), {experts, 1, 1}};
}

// A product's group

ExpertGroup expert_group(const KernelSpec *spec) {
  const ExpertShape *shape = &spec->experts;
  ExpertGroup group = {*shape, built_in(KIR_GROUP_Z, 0)};
  if (shape->capacity > 1) {
    group.expert = load(group_row(shape, KIR_READ_ONLY, group.index), (uint32_t)GROUP_EXPERT);
    group.size = load(group_row(shape, KIR_READ_ONLY, group.index), (uint32_t)GROUP_SIZE);
    return group;
  }
  Value token = quot(group.index, shape->routing.chosen);
  group.expert = route_expert(spec->env, shape->route, token, rem(group.index, shape->routing.chosen));
  group.size = choose(lt(token, control_word(CONTROL_ROWS)), 1, 0);
  return group;
}

Value group_choice(const ExpertGroup *group, Value line) {
  if (group->shape.capacity == 1) return group->index;
  return load(group_row(&group->shape, KIR_READ_ONLY, group->index),
              add(min(line, sub(group->size, 1)), GROUP_CHOICES));
}
