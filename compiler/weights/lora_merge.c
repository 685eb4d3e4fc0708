// The merged model as a tensor source. Each weight's sum runs over the rank in order, so it does not depend
// on which rows are read together. Nothing is kept between reads: an adapter of any rank takes little memory.
#include "compiler/weights/lora.h"

#include "compiler/weights/safetensors.h"

#include <inttypes.h>
#include <string.h>

enum { TILE = 32 }; // columns whose sums stay in registers

typedef struct {
  const TensorSource *source; // the base or the adapter
  const SourceTensor *start;
  const LoraChange *update; // or NULL
} MergedTensor;

typedef struct {
  TensorSource source;
  TensorSource *base;
  const Lora *lora;
} Merge;

// A product's factors. Item (i, k) of `left` is at i * row_step + k * rank_step. `right` has `rank` rows of
// `columns`, and then room for a tile that overhangs.
typedef struct {
  float *left, *right;
  size_t row_step, rank_step;
} Factors;

static void add_product(Factors factors, const LoraChange *update, size_t rows, size_t columns,
                        float *values) {
  for (size_t column = 0; column < columns; column += TILE) {
    size_t width = columns - column < TILE ? columns - column : TILE;
    for (size_t row = 0; row < rows; row++) {
      float sums[TILE] = {0}, *out = values + row * columns + column;
      for (size_t k = 0; k < update->rank; k++) {
        float left = factors.left[row * factors.row_step + k * factors.rank_step];
        const float *right = factors.right + k * columns + column;
#pragma GCC unroll 32
        for (size_t i = 0; i < TILE; i++) sums[i] += left * right[i];
      }
      for (size_t i = 0; i < width; i++) out[i] += sums[i] * update->scale;
    }
  }
}

static bool read_linear_factors(const TensorSource *adapter, const LoraChange *update, uint64_t first_row,
                                size_t rows, Factors *factors, Error *error) {
  factors->row_step = update->rank;
  factors->rank_step = 1;
  return source_read(adapter, update->b, first_row, rows, factors->left, error) &&
         source_read(adapter, update->a, 0, update->rank, factors->right, error);
}

// An embedding's A has a column for each token, and its B a row for each of the embedding's columns.
static bool read_embedding_factors(Arena *scratch, const TensorSource *adapter, const LoraChange *update,
                                   uint64_t first_row, size_t rows, Factors *factors, Error *error) {
  size_t rank = update->rank, columns = update->b->rows;
  factors->row_step = 1;
  factors->rank_step = rows;
  for (size_t k = 0; k < rank; k++)
    if (!safetensors_read(update->a, k * update->a->columns + first_row, rows, factors->left + k * rows,
                          error))
      return false;
  float *b = NEW(scratch, float, rank *columns);
  if (!source_read(adapter, update->b, 0, columns, b, error)) return false;
  for (size_t column = 0; column < columns; column++)
    for (size_t k = 0; k < rank; k++) factors->right[k * columns + column] = b[column * rank + k];
  return true;
}

static bool read_rows(const TensorSource *source, const SourceTensor *tensor, uint64_t first_row, size_t rows,
                      float *values, Error *error) {
  const TensorSource *adapter = ((const Merge *)source)->lora->tensors;
  const MergedTensor *merged = tensor->stored;
  const LoraChange *update = merged->update;
  if (!source_read(merged->source, merged->start, first_row, rows, values, error)) return false;
  if (!update) return true;
  Arena scratch = {0};
  Factors factors = {NEW(&scratch, float, rows * update->rank),
                     NEW(&scratch, float, tensor->columns * update->rank + TILE)};
  bool read = update->transposed
                  ? read_embedding_factors(&scratch, adapter, update, first_row, rows, &factors, error)
                  : read_linear_factors(adapter, update, first_row, rows, &factors, error);
  if (read) add_product(factors, update, rows, tensor->columns, values);
  arena_free(&scratch);
  return read;
}

static bool read_codes(const TensorSource *source, const SourceTensor *tensor, uint64_t first_row,
                       size_t row_count, Codes codes, Error *error) {
  (void)source;
  const MergedTensor *merged = tensor->stored;
  return source_read_codes(merged->source, merged->start, first_row, row_count, codes, error);
}

static bool check_update(const LoraChange *update, const SourceTensor *start, Error *error) {
  uint64_t rows = update->transposed ? update->a->columns : update->b->rows;
  uint64_t columns = update->transposed ? update->b->rows : update->a->columns;
  return (rows == start->rows && columns == start->columns) ||
         fail(error,
              "it updates %s as %" PRIu64 " x %" PRIu64 ", but the base's is %" PRIu64 " x %" PRIu64
              "; it was trained on another model",
              update->name, rows, columns, start->rows, start->columns);
}

static bool add_tensor(Arena *arena, Merge *merge, const char *name, const SourceTensor *in_base,
                       Error *error) {
  const LoraChange *change = lora_find(merge->lora, name);
  const SourceTensor *in_adapter = lora_start(merge->lora, name);
  MergedTensor *merged = NEW(arena, MergedTensor, 1);
  *merged = (MergedTensor){in_adapter ? merge->lora->tensors : merge->base, in_adapter ? in_adapter : in_base,
                           change && change->a ? change : NULL};
  SourceTensor tensor = *merged->start;
  tensor.name = name;
  tensor.stored = merged;
  if (merged->update) tensor.format = NULL;
  PUSH(arena, merge->source.tensors, tensor);
  return !merged->update || check_update(change, merged->start, error);
}

static bool add_tensors(Arena *arena, Merge *merge, const ModelConfig *model, Error *error) {
  const Lora *lora = merge->lora;
  for (size_t i = 0; i < merge->base->tensors.count; i++) {
    const SourceTensor *tensor = &merge->base->tensors.items[i];
    if (lora->tied_base && !strcmp(tensor->name, HEAD_TENSOR))
      continue; // a copy, which the base does not use
    if (!add_tensor(arena, merge, tensor->name, tensor, error)) return false;
  }
  const SourceTensor *embedding = source_find(merge->base, EMBEDDING_TENSOR);
  if (embedding && lora->tied_base && !model->tied_head &&
      !add_tensor(arena, merge, HEAD_TENSOR, embedding, error))
    return false;
  source_sort(&merge->source);
  for (size_t i = 0; i < lora->changes.count; i++) {
    const char *name = lora->changes.items[i].name;
    if (!source_find(&merge->source, name) && !(model->tied_head && !strcmp(name, HEAD_TENSOR)))
      return fail(error, "it changes %.200s, which the base does not have; it was trained on another model",
                  name);
  }
  return true;
}

static void close_base(TensorSource *source) { source_close(((Merge *)source)->base); }

TensorSource *lora_merge(Arena *arena, const Lora *lora, TensorSource *base, const ModelConfig *model,
                         Error *error) {
  Merge *merge = NEW(arena, Merge, 1);
  *merge = (Merge){{.read = read_rows, .read_codes = read_codes, .close = close_base}, base, lora};
  if (add_tensors(arena, merge, model, error)) return &merge->source;
  fail_within(error, "%s", lora->path);
  source_close(base);
  return NULL;
}
