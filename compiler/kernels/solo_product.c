// A product in which an invocation owns whole rows of the matrix, for a few tokens.
#include "compiler/kernels/solo.h"

typedef struct {
  Projection projection;
  uint32_t rows, tokens; // of an invocation
  Value first_row, first_token;
  InputPlace *inputs; // by token
  Variable *sums;     // f32x4 [token][rows / 4]
} Product;

// A token's 16 columns from 16 * `turn` on. Operands have room for the tokens past the last live one.
static void load_inputs(const Product *product, uint32_t token, Value turn, Value inputs[UNIT_COLUMNS]) {
  const Projection *projection = &product->projection;
  Array operand = work_array(KIR_READ_ONLY, U32X4, projection->input);
  for (uint32_t run = 0; run < 2; run++) {
    Value words = load(operand, input_run_index(product->inputs[token], mad(turn, 2, run)));
    for (uint32_t i = 0; i < 8; i++) inputs[8 * run + i] = part(unpack_halves(part(words, i / 2)), i % 2);
  }
}

static Unit load_unit(const Product *product, uint32_t own_row, Value turn) {
  Value row = add(rem(product->first_row, STRIP_ROWS), own_row);
  return projection_load(&product->projection, quot(product->first_row, STRIP_ROWS), quot(turn, 4),
                         mad(row, 2, rem(turn, 4)));
}

static Value four_levels(const Unit units[2], uint32_t column) {
  return vec4(unit_level(&units[0], 0, column), unit_level(&units[0], 1, column),
              unit_level(&units[1], 0, column), unit_level(&units[1], 1, column));
}

static Value four_rows(const Unit units[2], Value (*get)(const Unit *unit, uint32_t row)) {
  return vec4(get(&units[0], 0), get(&units[0], 1), get(&units[1], 0), get(&units[1], 1));
}

static void add_quad(const Product *product, uint32_t quad, Value turn, const Value *inputs) {
  const WeightFormat *format = product->projection.matrix.format;
  Unit units[2] = {load_unit(product, 4 * quad, turn), load_unit(product, 4 * quad + 2, turn)};
  Value levels[UNIT_COLUMNS], scales = format->group ? four_rows(units, unit_scale) : value_of(1.0);
  Value offsets = format->has_offsets ? four_rows(units, unit_offset) : NULL;
  for (uint32_t i = 0; i < UNIT_COLUMNS; i++) levels[i] = four_levels(units, i);
  for (uint32_t token = 0; token < product->tokens; token++, inputs += UNIT_COLUMNS) {
    Value dots = mul(levels[0], inputs[0]), total = inputs[0];
    Variable sums = product->sums[token * product->rows / 4 + quad];
    for (uint32_t i = 1; i < UNIT_COLUMNS; i++) {
      dots = mad(levels[i], inputs[i], dots);
      total = add(total, inputs[i]);
    }
    set(sums, mad(dots, scales, offsets ? mad(offsets, total, sums) : value_of(sums)));
  }
}

static void finish(const Product *product) {
  uint32_t quads = product->rows / 4, count = product->tokens * quads;
  KIR_FOR (index, 0, count, 1) {
    Quad quad = quad_prepare(&product->projection, add(product->first_token, quot(index, quads)),
                             mad(rem(index, quads), 4, product->first_row));
    quad_finish(&product->projection, &quad, value_at(product->sums, count, index));
  }
}

Launch solo_product_kernel(Arena *arena, const KernelSpec *spec) {
  const Target *target = spec->env->target;
  uint32_t tokens = spec->rows == 1 ? 1 : target->solo_tokens, token_tiles = divide_up(spec->rows, tokens);
  kir_begin(arena, SOLO_THREADS);
  Product product = {projection_of(spec), target->solo_rows, tokens};
  uint32_t rows = spec->matrix.strips * STRIP_ROWS, groups = divide_up(rows, SOLO_THREADS * product.rows);
  Value invocation = mad(built_in(KIR_GROUP_X, groups), SOLO_THREADS, built_in(KIR_THREAD, SOLO_THREADS));
  product.first_row = mul(invocation, product.rows);
  // With the count of tiles left open, one kernel serves every prefill size.
  product.first_token = mul(built_in(KIR_GROUP_Y, spec->rows == 1 ? 1 : 0), product.tokens);
  return_if(either(ge(product.first_row, rows), ge(product.first_token, product.projection.step.rows)));

  product.inputs = NEW(arena, InputPlace, tokens);
  for (uint32_t token = 0; token < tokens; token++)
    product.inputs[token] = projection_input(&product.projection, add(product.first_token, token));
  product.sums = variables(product.tokens * product.rows / 4, filled(F32X4, 0));
  KIR_FOR (turn, 0, spec->matrix.tiles * TILE_COLUMNS / UNIT_COLUMNS, 1) {
    Value *inputs = VALUES(product.tokens * UNIT_COLUMNS);
    for (uint32_t token = 0; token < product.tokens; token++)
      load_inputs(&product, token, turn, &inputs[token * UNIT_COLUMNS]);
    for (uint32_t quad = 0; quad < product.rows / 4; quad++) add_quad(&product, quad, turn, inputs);
  }
  finish(&product);
  return (Launch){kir_end(), {groups, token_tiles, group_count(spec)}};
}
