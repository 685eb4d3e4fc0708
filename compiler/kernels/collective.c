#include "compiler/kernels/collective.h"

Value thread_index(const Target *target, uint32_t threads) {
  uint32_t size = target->subgroup_size;
  if (!size) return built_in(KIR_THREAD, threads);
  return mad(built_in(KIR_SUBGROUP, threads / size), size, built_in(KIR_LANE, size));
}

// Combines `count` elements, `step` apart.
static Value combine(KirOp op, Array values, uint32_t count, uint32_t step) {
  Value result = load(values, 0);
  for (uint32_t i = 1; i < count; i++) result = kir_binary(op, result, load(values, i * step));
  return result;
}

// The first barrier in each keeps a loop's next turn from overwriting what a slower invocation still reads.
static Value reduce_with_subgroups(uint32_t size, uint32_t threads, KirOp op, Value value) {
  uint32_t subgroups = threads / size;
  Value lane = built_in(KIR_LANE, size), own = subgroup_reduce(op, value);
  Array partials = shared_array(type_of(value), subgroups);
  barrier();
  KIR_IF (eq(lane, 0)) store(partials, built_in(KIR_SUBGROUP, subgroups), own);
  barrier();
  if (subgroups < size) return combine(op, partials, subgroups, 1);
  return subgroup_reduce(op, combine(op, advance(partials, lane), subgroups / size, size));
}

// The same in less code, for a driver that is slow to compile loads.
static Value combine_in_loop(KirOp op, Array values, uint32_t count, uint32_t step) {
  Variable result = variable(load(values, 0));
  KIR_FOR (index, step, count * step, step)
    set(result, kir_binary(op, value_of(result), load(values, index)));
  return value_of(result);
}

static Value reduce_through_memory(const Target *target, uint32_t threads, KirOp op, Value value) {
  enum { WIDTH = 8 };
  Value (*join)(KirOp, Array, uint32_t, uint32_t) = target->solo_rows ? combine_in_loop : combine;
  Value thread = built_in(KIR_THREAD, threads);
  Array partials = shared_array(type_of(value), threads);
  barrier();
  store(partials, thread, value);
  barrier();
  KIR_IF (lt(thread, WIDTH)) {
    Value joined = join(op, advance(partials, thread), threads / WIDTH, WIDTH);
    store(partials, thread, joined);
  }
  barrier();
  return join(op, partials, WIDTH, 1);
}

Value group_reduce(const Target *target, uint32_t threads, KirOp op, Value value) {
  if (!target->subgroup_size) return reduce_through_memory(target, threads, op, value);
  return reduce_with_subgroups(target->subgroup_size, threads, op, value);
}

Value lanes_reduce(KirOp op, uint32_t width, Value value) {
  for (uint32_t mask = 1; mask < width; mask *= 2) value = kir_binary(op, value, shuffle_xor(value, mask));
  return value;
}

Value team_sum(const Target *target, uint32_t threads, uint32_t team, Value value) {
  if (team == 1 || team <= target->subgroup_size) return lanes_reduce(KIR_ADD, team, value);
  if (team == threads) return group_reduce(target, threads, KIR_ADD, value);
  uint32_t lanes = target->subgroup_size ? target->subgroup_size : 1;
  Value thread = thread_index(target, threads), own = lanes_reduce(KIR_ADD, lanes, value);
  Array sums = shared_array(type_of(value), threads / lanes);
  KIR_IF (eq(rem(thread, lanes), 0)) store(sums, quot(thread, lanes), own);
  barrier();
  return combine_in_loop(KIR_ADD, advance(sums, mul(quot(thread, team), team / lanes)), team / lanes, 1);
}

Value sum_of_parts(Value vector) {
  Value sum = part(vector, 0);
  for (uint32_t i = 1; i < type_of(vector).lanes; i++) sum = add(sum, part(vector, i));
  return sum;
}
