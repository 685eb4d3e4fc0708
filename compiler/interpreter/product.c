// Each vector lane is a token, so weights are used in the order in which they are stored and every sum runs
// from first to last.
#include "compiler/interpreter/product.h"

#include "compiler/base/arithmetic.h"
#include "compiler/base/numbers.h"
#include "compiler/base/parallel.h"

// A tile's sums fill the registers. A panel is one thread's share at a time, and a whole number of strips.
enum { TILE_TOKENS = 2 * LANES, TILE_OUTPUTS = 6, PANEL_OUTPUTS = 48, SLAB_ROWS = 1024 };

typedef struct {
  StreamedMatrix matrix;
  const float *slab;   // for the transposed product: [depth][outputs]
  const float *blocks; // [tokens / TILE_TOKENS][depth][TILE_TOKENS]
  size_t tokens;
  uint32_t depth, outputs;
  float *result; // [tokens][outputs]
} Product;

static const float *interleave(Arena *arena, const float *values, size_t stride, size_t tokens,
                               size_t depth) {
  float *blocks = NEW(arena, float, round_up_64(tokens, TILE_TOKENS) * depth);
  for (size_t token = 0; token < tokens; token++) {
    float *lane = blocks + (token - token % TILE_TOKENS) * depth + token % TILE_TOKENS;
    for (size_t i = 0; i < depth; i++) lane[i * TILE_TOKENS] = values[token * stride + i];
  }
  return blocks;
}

WIDEST_VECTORS static void multiply_tile(const float *weights, const float *block, size_t depth,
                                         float tile[TILE_OUTPUTS][TILE_TOKENS]) {
  Lanes low[TILE_OUTPUTS] = {0}, high[TILE_OUTPUTS] = {0};
  for (size_t i = 0; i < depth; i++, block += TILE_TOKENS) {
    Lanes first = *(const Lanes *)block, second = *(const Lanes *)(block + LANES);
#pragma GCC unroll 6
    for (size_t output = 0; output < TILE_OUTPUTS; output++) {
      low[output] += first * weights[output * depth + i];
      high[output] += second * weights[output * depth + i];
    }
  }
  for (size_t output = 0; output < TILE_OUTPUTS; output++) {
    *(Lanes *)tile[output] = low[output];
    *(Lanes *)(tile[output] + LANES) = high[output];
  }
}

// `panel` is [PANEL_OUTPUTS][depth]. Sums over its rows past `count` are dropped.
static void multiply_panel(const Product *task, const float *panel, uint32_t first, uint32_t count) {
  float sums[PANEL_OUTPUTS][TILE_TOKENS];
  for (size_t token = 0; token < task->tokens; token += TILE_TOKENS) {
    for (size_t output = 0; output < count; output += TILE_OUTPUTS)
      multiply_tile(panel + output * task->depth, task->blocks + token * task->depth, task->depth,
                    sums + output);
    for (size_t lane = 0; lane < TILE_TOKENS && token + lane < task->tokens; lane++) {
      float *result = task->result + (token + lane) * task->outputs + first;
      for (size_t output = 0; output < count; output++) result[output] += sums[output][lane];
    }
  }
}

static bool multiply_share(void *user, size_t item, float *panel, Error *error) {
  const Product *task = user;
  uint32_t first = (uint32_t)item * PANEL_OUTPUTS, count = smaller(PANEL_OUTPUTS, task->outputs - first);
  if (task->slab) {
    for (size_t i = 0; i < task->depth; i++)
      for (size_t output = 0; output < count; output++)
        panel[output * task->depth + i] = task->slab[i * task->outputs + first + output];
  } else if (!source_read(task->matrix.source, task->matrix.tensor, task->matrix.first_row + first, count,
                          panel, error)) {
    return false;
  }
  multiply_panel(task, panel, first, count);
  return true;
}

static bool multiply(Product task, const float *values, size_t stride, Error *error) {
  Arena arena = {0};
  task.blocks = interleave(&arena, values, stride, task.tokens, task.depth);
  bool done = parallel_for(task.matrix.threads, divide_up(task.outputs, PANEL_OUTPUTS),
                           (size_t)PANEL_OUTPUTS * task.depth, multiply_share, &task, error);
  arena_free(&arena);
  return done;
}

bool product(StreamedMatrix matrix, const float *x, size_t tokens, float *y, Error *error) {
  uint32_t rows = matrix.rows, columns = (uint32_t)matrix.tensor->columns;
  return multiply((Product){matrix, .tokens = tokens, columns, rows, y}, x, columns, error);
}

bool product_transposed(StreamedMatrix matrix, const float *y, size_t tokens, float *x, Error *error) {
  uint32_t rows = matrix.rows, columns = (uint32_t)matrix.tensor->columns;
  Arena arena = {0};
  float *slab = NEW(&arena, float, (size_t)smaller(SLAB_ROWS, rows) * columns);
  bool done = true;
  for (uint32_t first = 0; done && first < rows; first += SLAB_ROWS) {
    uint32_t count = smaller(SLAB_ROWS, rows - first);
    done = source_read(matrix.source, matrix.tensor, matrix.first_row + first, count, slab, error) &&
           multiply((Product){matrix, slab, .tokens = tokens, count, columns, x}, y + first, rows, error);
  }
  arena_free(&arena);
  return done;
}
