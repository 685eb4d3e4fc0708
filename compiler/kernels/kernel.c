#include "compiler/kernels/kernel.h"

static bool same_matrix_shape(const MatrixShape *a, const MatrixShape *b) {
  return a->format == b->format && a->kind == b->kind && a->first_strip == b->first_strip &&
         a->strips == b->strips && a->tiles == b->tiles && a->has_bias == b->has_bias;
}

bool same_layer_shape(const LayerShape *a, const LayerShape *b) {
  for (size_t i = 0; i < LAYER_MATRICES; i++)
    if (!same_matrix_shape(&a->matrices[i], &b->matrices[i]) ||
        a->matrix_offsets[i] != b->matrix_offsets[i] || a->norm_offsets[i] != b->norm_offsets[i])
      return false;
  return true;
}

bool same_spec(const KernelSpec *a, const KernelSpec *b) {
  return a->env == b->env && a->layer == b->layer && same_matrix_shape(&a->matrix, &b->matrix) &&
         a->rows == b->rows && a->input == b->input && a->output == b->output &&
         a->from_last_row == b->from_last_row;
}

Array work_array(KirAccess access, KirType element, uint32_t byte_offset) {
  return buffer_array(BINDING_WORK, access, element, byte_offset);
}

Value control_word(ControlWord word) { return load(work_array(KIR_READ_ONLY, U32, 0), (uint32_t)word); }

Array control_words(void) { return work_array(KIR_READ_WRITE, U32, 0); }

Step step_load(uint32_t most_rows) {
  Value rows = most_rows == 1 ? value_of(1) : control_word(CONTROL_ROWS);
  return (Step){control_word(CONTROL_POSITION), rows, control_word(CONTROL_CONTEXT)};
}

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

Variable prefetch_variable(Value first_words) { return variable(bit_xor(first_words, in_register(0))); }

Value zero_after(Value value) { return bit_and(bitcast(U32, part(value, 0)), in_register(0)); }

Value sum_of_parts(Value vector) {
  Value sum = part(vector, 0);
  for (uint32_t i = 1; i < type_of(vector).lanes; i++) sum = add(sum, part(vector, i));
  return sum;
}

Value inverse_rms(const KernelEnv *env, Value sum_of_squares) {
  return rsqrt_of(mad(sum_of_squares, 1.0 / env->model->hidden_size, env->model->norm_epsilon));
}

Value operand_index(uint32_t tiles, Value row, Value run) {
  Value tile = mad(quot(row, 8), tiles, quot(run, 8));
  Value unit = mad(rem(row, 8), 4, rem(quot(run, 2), 4));
  return mad(tile, 2 * TILE_UNITS, mad(rem(run, 2), TILE_UNITS, unit));
}

Value operand_word_index(uint32_t tiles, Value row, Value pair) {
  return mad(operand_index(tiles, row, quot(pair, 4)), 4, rem(pair, 4));
}

Value pack_quad(Value quad) {
  return vec2(pack_halves(vec2(part(quad, 0), part(quad, 1))),
              pack_halves(vec2(part(quad, 2), part(quad, 3))));
}

Value unpack_run(Value words, uint32_t half) {
  Value first = unpack_halves(part(words, 2 * half)), second = unpack_halves(part(words, 2 * half + 1));
  return vec4(part(first, 0), part(first, 1), part(second, 0), part(second, 1));
}

Value pack_run(Value low_quad, Value high_quad) {
  Value low = pack_quad(low_quad), high = pack_quad(high_quad);
  return vec4(part(low, 0), part(low, 1), part(high, 0), part(high, 1));
}
