#include "compiler/kernels/projection.h"

#include "compiler/kernels/draft.h"

#include <math.h>

Projection projection_of(const KernelSpec *spec) {
  return (Projection){.env = spec->env,
                      .matrix = spec->matrix,
                      .step = step_load(spec->rows),
                      .matrix_start = parameter(PARAMETER_MATRIX),
                      .norm_start = parameter(PARAMETER_NORM),
                      .plane = parameter(PARAMETER_PLANE),
                      .weight_access = KIR_READ_ONLY,
                      .input = spec->input,
                      .output = spec->output};
}

bool projection_has_norm(const Projection *projection) {
  StageKind kind = projection->matrix.kind;
  return kind != STAGE_RESIDUAL && kind != STAGE_FEATURES && kind != STAGE_MARKOV;
}

Unit projection_load(const Projection *projection, Value strip, Value tile, Value unit) {
  const MatrixShape *matrix = &projection->matrix;
  uint32_t strip_steps = strip_layout(matrix->format, matrix->tiles).size / 16;
  Value start = mad(min(strip, matrix->strips - 1), strip_steps, projection->matrix_start);
  return unit_load(matrix->format,
                   (StripAddress){BINDING_WEIGHTS, projection->weight_access, matrix->tiles, start},
                   min(tile, matrix->tiles - 1), unit);
}

void projection_load_row(const Projection *table, Value strip, Value row, Value index, uint32_t columns,
                         Value quads[4]) {
  Unit unit =
      projection_load(table, strip, quot(index, 4), mad(quot(rem(row, STRIP_ROWS), 2), 4, rem(index, 4)));
  for (uint32_t i = 0; i < 4; i++) {
    Value quad = choose(eq(rem(row, 2), 0), unit_quad(&unit, 0, 4 * i), unit_quad(&unit, 1, 4 * i));
    Value places = vec4(4 * i, 4 * i + 1, 4 * i + 2, 4 * i + 3);
    quads[i] = choose(lt(add(mul(index, UNIT_COLUMNS), places), columns), quad, 0);
  }
}

UnitVariable unit_variable(Unit initial) {
  UnitVariable carried = {initial};
  for (size_t i = 0; i < UNIT_PARTS; i++)
    if (initial.parts[i]) carried.parts[i] = prefetch_variable(initial.parts[i]);
  return carried;
}

Unit unit_current(const UnitVariable *carried) {
  Unit unit = carried->initial;
  for (size_t i = 0; i < UNIT_PARTS; i++)
    if (unit.parts[i]) unit.parts[i] = value_of(carried->parts[i]);
  return unit;
}

void unit_set(const UnitVariable *carried, Unit value) {
  for (size_t i = 0; i < UNIT_PARTS; i++)
    if (value.parts[i]) set(carried->parts[i], value.parts[i]);
}

uint32_t cache_row_bytes(const KernelEnv *env) { return 2 * env->model->kv_heads * env->head_stride * 2; }

Array cache_row(const KernelEnv *env, KirAccess access, KirType element, Step step, Value plane,
                Value position) {
  Value row = mad(plane, step.context, position);
  return advance(buffer_array(BINDING_STATE, access, element, 0),
                 mul(row, cache_row_bytes(env) / kir_type_size(element)));
}

static Array residual_quad(const KernelEnv *env, const Quad *quad) {
  return advance(work_array(KIR_READ_WRITE, F32X4, env->residual),
                 mad(quad->token, env->hidden_stride / 4, quot(quad->row, 4)));
}

Quad quad_prepare(const Projection *projection, Value token, Value row) {
  const KernelEnv *env = projection->env;
  uint32_t rows = projection->matrix.strips * STRIP_ROWS;
  Quad quad = {.live = both(lt(token, projection->step.rows), lt(row, rows)),
               .token = min(token, sub(projection->step.rows, 1)),
               .row = add(min(row, rows - 4), projection->matrix.first_strip * STRIP_ROWS)};
  if (projection->matrix.kind == STAGE_RESIDUAL) quad.fetched = load(residual_quad(env, &quad), 0);
  Array constants = buffer_array(BINDING_CONSTANTS, projection->weight_access, F32X4, 0);
  if (projection->matrix.has_bias)
    quad.bias =
        load(advance(constants, projection->norm_start), add(quot(quad.row, 4), env->hidden_stride / 4));
  if (projection->matrix.kind == STAGE_QKV) {
    Value position = add(projection->step.position, quad.token);
    quad.fetched =
        load(constants, mad(position, env->head_stride / 4, quot(rem(quad.row, env->head_stride), 4)));
  }
  return quad;
}

// `turns` is the cosine and sine for each of the two pairs.
static Value rotate(Value values, Value turns) {
  Value rotated[4];
  for (uint32_t i = 0; i < 4; i += 2) {
    Value a = part(values, i), b = part(values, i + 1), cosine = part(turns, i), sine = part(turns, i + 1);
    rotated[i] = sub(mul(a, cosine), mul(b, sine));
    rotated[i + 1] = mad(b, cosine, mul(a, sine));
  }
  return vector(4, rotated);
}

// Queries take attention's scale here, and the factor that lets its softmax use powers of two.
static void finish_qkv(const Projection *projection, const Quad *quad, Value sums) {
  const KernelEnv *env = projection->env;
  uint32_t q_rows = env->model->heads * env->head_stride, k_rows = env->model->kv_heads * env->head_stride;
  Value is_query = lt(quad->row, q_rows);
  Value values = choose(lt(quad->row, q_rows + k_rows), rotate(sums, quad->fetched), sums);
  values = mul(values, choose(is_query, LOG2_E / sqrt(env->model->head_dim), 1.0));
  if (projection->outbox) {
    mailbox_send_quad(projection->outbox, quot(quad->row, 4), values);
  } else {
    Array queries = work_array(KIR_READ_WRITE, U32X2, projection->output);
    KIR_IF (is_query) store(queries, mad(quad->token, q_rows / 4, quot(quad->row, 4)), pack_quad(values));
  }
  KIR_IF (ge(quad->row, q_rows)) {
    Value position = add(projection->step.position, quad->token);
    Array cached = cache_row(env, KIR_READ_WRITE, U32X2, projection->step, projection->plane, position);
    store(cached, quot(sub(quad->row, q_rows), 4), pack_quad(values));
  }
}

static void finish_projected(const Projection *projection, const Quad *quad, Value sums) {
  store(work_array(KIR_READ_WRITE, F32X4, projection->output),
        mad(quad->token, qkv_rows(projection->env->model) / 4, quot(quad->row, 4)), sums);
}

static void finish_gated(const Projection *projection, const Quad *quad, Value sums) {
  Value gate = vec2(part(sums, 0), part(sums, 2)), up = vec2(part(sums, 1), part(sums, 3));
  // The bound keeps the divisor inside the range in which Vulkan promises an accurate quotient.
  Value activations = quot(mul(gate, up), add(exp2_of(min(mul(gate, -LOG2_E), 100.0)), 1.0));
  Value pair = quot(quad->row, 4);
  if (projection->outbox) {
    mailbox_send(projection->outbox, pair, activations);
    return;
  }
  uint32_t tiles = divide_up(projection->env->model->intermediate_size, TILE_COLUMNS);
  store(work_array(KIR_READ_WRITE, U32, projection->output), operand_word_index(tiles, quad->token, pair),
        pack_halves(activations));
}

static void finish_residual(const Projection *projection, const Quad *quad, Value sums) {
  Value updated = add(quad->fetched, sums);
  if (projection->outbox) mailbox_send_quad(projection->outbox, quot(quad->row, 4), updated);
  store(residual_quad(projection->env, quad), 0, updated);
}

static void finish_logits(const Projection *projection, const Quad *quad, Value sums) {
  uint32_t vocabulary = projection->env->model->vocab_size;
  bool adds = projection->matrix.kind == STAGE_MARKOV;
  Array logits = advance(work_array(KIR_READ_WRITE, F32, projection->env->logits),
                         mul(adds ? projection->plane : quad->token, vocabulary));
  for (uint32_t i = 0; i < 4; i++) {
    Value token = add(quad->row, i);
    KIR_IF (lt(token, vocabulary))
      store(logits, token, adds ? add(load(logits, token), part(sums, i)) : part(sums, i));
  }
}

void quad_finish(const Projection *projection, const Quad *quad, Value sums) {
  if (quad->bias) sums = add(sums, quad->bias);
  KIR_IF (quad->live) {
    switch (projection->matrix.kind) {
    case STAGE_QKV: finish_qkv(projection, quad, sums); break;
    case STAGE_PROJECT: finish_projected(projection, quad, sums); break;
    case STAGE_GATED: finish_gated(projection, quad, sums); break;
    case STAGE_RESIDUAL: finish_residual(projection, quad, sums); break;
    case STAGE_FEATURES: store(residual_quad(projection->env, quad), 0, mul(sums, TAP_SCALE)); break;
    default: finish_logits(projection, quad, sums);
    }
  }
}
