#include "compiler/weights/experts.h"

#include "compiler/base/numbers.h"
#include "compiler/base/path.h"
#include "compiler/weights/mxfp4.h"
#include "compiler/weights/safetensors.h"
#include "compiler/weights/transposed.h"
#include "models/experts.h"
#include "models/models.h"

#include <inttypes.h>
#include <string.h>

// A tensor of the new source.
typedef struct {
  enum { AS_IT_IS, SINGLE, FUSED, FUSED_BIAS, FUSED_TRANSPOSED, FUSED_MXFP4 } form;
  const SourceTensor *tensor, *scales;
  const SourceTensor **singles; // by expert
  StoredMatrix *transposed;     // likewise
  uint64_t rows;                // of an expert
  const ExpertModule *module;
  bool alternates; // with the other part of the fused tensor, row by row
} Stack;

typedef struct {
  TensorSource source;
  TensorSource *base;
  BandCache *bands;
} Stacks;

// Reading

// Among an expert's own rows of the fused tensor.
static uint64_t fused_row(const Stack *stack, uint64_t row) {
  const ExpertModule *module = stack->module;
  return stack->alternates ? row * module->parts + module->part : module->part * stack->rows + row;
}

// Among all of them.
static uint64_t stored_row(const Stack *stack, uint64_t row) {
  return row / stack->rows * stack->rows * stack->module->parts + fused_row(stack, row % stack->rows);
}

static bool read_bias(const Stacks *stacks, const Stack *stack, uint64_t expert, float *values,
                      Error *error) {
  Arena scratch = {0};
  float *both = NEW(&scratch, float, stack->tensor->columns);
  bool read = source_read(stacks->base, stack->tensor, expert, 1, both, error);
  for (uint64_t i = 0; i < stack->rows; i++) values[i] = both[fused_row(stack, i)];
  arena_free(&scratch);
  return read;
}

static bool read_transposed(const Stacks *stacks, const Stack *stack, uint64_t row, float *values,
                            Error *error) {
  const StoredMatrix *matrix = &stack->transposed[row / stack->rows];
  Arena scratch = {0};
  void *items = NEW(&scratch, float, matrix->columns);
  bool read = read_transposed_row(stacks->bands, matrix, fused_row(stack, row % stack->rows), items, error);
  widen_floats(safetensors_place(stack->tensor).type, items, values, matrix->columns);
  arena_free(&scratch);
  return read;
}

// Rows that lie together in the checkpoint.
static size_t run_length(const Stack *stack, uint64_t row, size_t most) {
  if (stack->form == AS_IT_IS) return most;
  if (stack->alternates || stack->form == FUSED_BIAS) return 1;
  return stack->rows - row % stack->rows < most ? stack->rows - row % stack->rows : most;
}

static bool read_run(const Stacks *stacks, const Stack *stack, uint64_t row, size_t count, float *values,
                     Error *error) {
  switch (stack->form) {
  case SINGLE:
    return source_read(stacks->base, stack->singles[row / stack->rows], row % stack->rows, count, values,
                       error);
  case FUSED: return source_read(stacks->base, stack->tensor, stored_row(stack, row), count, values, error);
  case FUSED_BIAS: return read_bias(stacks, stack, row, values, error);
  case FUSED_TRANSPOSED: return read_transposed(stacks, stack, row, values, error);
  default: return source_read(stacks->base, stack->tensor, row, count, values, error);
  }
}

static bool read_rows(const TensorSource *source, const SourceTensor *tensor, uint64_t first_row,
                      size_t row_count, float *values, Error *error) {
  for (size_t done = 0, count; done < row_count; done += count) {
    count = run_length(tensor->stored, first_row + done, row_count - done);
    if (!read_run((const Stacks *)source, tensor->stored, first_row + done, count,
                  values + done * tensor->columns, error))
      return false;
  }
  return true;
}

// A byte has an even column in its low half, and the next in its high half.
static bool read_mxfp4(const Stack *stack, uint64_t row, Codes codes, Error *error) {
  enum { BLOCKS = 128, BLOCK_BYTES = MXFP4_BLOCK / 2 };
  TensorPlace floats = safetensors_place(stack->tensor), scales = safetensors_place(stack->scales);
  for (uint64_t block = row * stack->scales->columns, end = block + stack->scales->columns; block < end;
       block += BLOCKS) {
    uint8_t bytes[BLOCKS * BLOCK_BYTES], exponents[BLOCKS];
    size_t count = end - block < BLOCKS ? end - block : BLOCKS;
    if (!weight_file_read(floats.file, floats.offset + block * BLOCK_BYTES, bytes, count * BLOCK_BYTES,
                          error) ||
        !weight_file_read(scales.file, scales.offset + block, exponents, count, error))
      return false;
    for (size_t i = 0; i < count * MXFP4_BLOCK; i++) codes.codes[i] = bytes[i / 2] >> i % 2 * 4 & 15;
    for (size_t i = 0; i < count; i++, codes = codes_after(codes, MXFP4_BLOCK))
      mxfp4_convert(exponents[i], codes);
  }
  return true;
}

static bool read_codes(const TensorSource *source, const SourceTensor *tensor, uint64_t first_row,
                       size_t row_count, Codes codes, Error *error) {
  const Stack *stack = tensor->stored;
  for (uint64_t row = first_row; row < first_row + row_count; row++) {
    uint64_t stored = stack->form == AS_IT_IS ? row : stored_row(stack, row);
    if (!(stack->form == FUSED_MXFP4
              ? read_mxfp4(stack, stored, codes, error)
              : source_read_codes(((const Stacks *)source)->base, stack->tensor, stored, 1, codes, error)))
      return false;
    codes = codes_after(codes, round_up_64(tensor->columns, CODE_RUN));
  }
  return true;
}

static void close_base(TensorSource *source) { source_close(((Stacks *)source)->base); }

// Listing

typedef struct {
  Arena *arena;
  Stacks *stacks;
  bool alternates;
  bool *is_used; // by the base's tensor
  uint64_t longest_transposed_row;
  Error *error;
  // The tensor that is wanted, whose name is `scope`, the module's, and ".weight" or ".bias".
  const Weight *weight;
  const char *scope;
  bool is_bias;
} Lister;

// Leaves `stack->tensor` NULL if the checkpoint does not have it in that form.
typedef bool Finder(Lister *lister, Stack *stack);

static const SourceTensor *find(const Lister *lister, const char *module, const char *ending) {
  return source_find(lister->stacks->base,
                     arena_format(lister->arena, "%s%s%s", lister->scope, module, ending));
}

static bool take(const Lister *lister, const SourceTensor *tensor, uint64_t rows, uint64_t columns) {
  lister->is_used[tensor - lister->stacks->base->tensors.items] = true;
  return (tensor->rows == rows && tensor->columns == columns) ||
         fail(lister->error,
              "tensor %s has %" PRIu64 " rows of %" PRIu64 ", but the configuration calls for %" PRIu64
              " of %" PRIu64,
              tensor->name, tensor->rows, tensor->columns, rows, columns);
}

static bool find_singles(Lister *lister, Stack *stack) {
  if (lister->is_bias) return true;
  const char *module = stack->module->name;
  if (!find(lister, "0.", arena_format(lister->arena, "%s.weight", module)))
    module = stack->module->short_name;
  stack->form = SINGLE;
  stack->singles = NEW(lister->arena, const SourceTensor *, lister->weight->experts);
  for (uint32_t expert = 0; expert < lister->weight->experts; expert++) {
    const SourceTensor *single =
        find(lister, arena_format(lister->arena, "%u.%s", expert, module), ".weight");
    if (!single)
      return !expert || fail(lister->error,
                             "the checkpoint has no tensor %s%u.%s.weight, which its configuration calls for",
                             lister->scope, expert, module);
    if (!take(lister, single, stack->rows, lister->weight->columns)) return false;
    stack->tensor = stack->singles[expert] = single;
  }
  return true;
}

static bool take_mxfp4(const Lister *lister, Stack *stack, uint64_t rows) {
  uint64_t blocks = lister->weight->columns / MXFP4_BLOCK;
  stack->form = FUSED_MXFP4;
  stack->scales = find(lister, stack->module->fused, "_scales");
  if (!stack->scales || !safetensors_place(stack->tensor).is_bytes ||
      !safetensors_place(stack->scales).is_bytes || lister->weight->columns % MXFP4_BLOCK)
    return fail(lister->error, "tensor %s must be whole blocks of MXFP4 in U8, beside their scales",
                stack->tensor->name);
  return take(lister, stack->tensor, rows * blocks, MXFP4_BLOCK / 2) &&
         take(lister, stack->scales, rows, blocks);
}

static bool take_transposed(Lister *lister, Stack *stack) {
  uint64_t experts = lister->weight->experts, rows = stack->rows * stack->module->parts,
           columns = lister->weight->columns;
  TensorPlace place = safetensors_place(stack->tensor);
  unsigned size = float_type_size(place.type);
  stack->form = FUSED_TRANSPOSED;
  stack->transposed = NEW(lister->arena, StoredMatrix, experts);
  for (uint64_t expert = 0; expert < experts; expert++)
    stack->transposed[expert] =
        (StoredMatrix){place.file, place.offset + expert * rows * columns * size, rows, columns, size};
  if (!take(lister, stack->tensor, experts * columns, rows)) return false;
  if (columns * size > lister->longest_transposed_row) lister->longest_transposed_row = columns * size;
  return true;
}

static bool find_fused(Lister *lister, Stack *stack) {
  const Weight *weight = lister->weight;
  uint64_t parts = stack->module->parts;
  stack->alternates = lister->alternates;
  stack->form = lister->is_bias ? FUSED_BIAS : FUSED;
  stack->tensor = find(lister, stack->module->fused, lister->is_bias ? "_bias" : "");
  if (lister->is_bias)
    return !stack->tensor || take(lister, stack->tensor, weight->experts, parts * weight->columns);
  if (!lister->alternates)
    return !stack->tensor || take(lister, stack->tensor, parts * weight->rows, weight->columns);
  if (stack->tensor) return take_transposed(lister, stack);
  stack->tensor = find(lister, stack->module->fused, "_blocks");
  return !stack->tensor || take_mxfp4(lister, stack, parts * weight->rows);
}

static void add_tensor(const Lister *lister, SourceTensor tensor, Stack stack) {
  Stack *kept = NEW(lister->arena, Stack, 1);
  *kept = stack;
  tensor.stored = kept;
  PUSH(lister->arena, lister->stacks->source.tensors, tensor);
}

static bool add_stack(Lister *lister, const Weight *weight, Finder *finder) {
  for (const ExpertModule *module = EXPERT_MODULES; module->name; module++) {
    const char *own = strstr(weight->name, module->name);
    if (!own) continue;
    lister->weight = weight;
    lister->scope = arena_format(lister->arena, "%.*s", (int)(own - weight->name), weight->name);
    lister->is_bias = path_ends_with(own, ".bias");
    Stack stack = {.rows = lister->is_bias ? weight->columns : weight->rows / weight->experts,
                   .module = module};
    if (!finder(lister, &stack)) return false;
    if (!stack.tensor) continue;
    const char *format = stack.form == FUSED_MXFP4 ? "mxfp4"
                         : stack.form == FUSED     ? stack.tensor->format
                                                   : NULL;
    add_tensor(lister, (SourceTensor){weight->name, 2, weight->rows, weight->columns, format}, stack);
  }
  return true;
}

static TensorSource *open_stacks(Lister lister, TensorSource *base, const ModelConfig *model,
                                 Finder *finder) {
  Stacks *stacks = lister.stacks = NEW(lister.arena, Stacks, 1);
  *stacks = (Stacks){{.read = read_rows, .read_codes = read_codes, .close = close_base}, base};
  lister.is_used = NEW(lister.arena, bool, base->tensors.count);
  Graph graph;
  model_graph(&(Config){model, lister.arena, .error = &(Error){""}}, 0,
              &graph); // the recipe has checked the config
  for (size_t i = 0; i < graph.weights.count; i++) {
    const Weight *weight = graph.weights.items[i];
    if (!weight->experts || source_find(base, weight->name) || add_stack(&lister, weight, finder)) continue;
    source_close(base);
    return NULL;
  }
  if (!stacks->source.tensors.count) return base;
  for (size_t i = 0; i < base->tensors.count; i++)
    if (!lister.is_used[i])
      add_tensor(&lister, base->tensors.items[i], (Stack){AS_IT_IS, &base->tensors.items[i]});
  if (lister.longest_transposed_row)
    stacks->bands = band_cache_create(lister.arena, lister.longest_transposed_row);
  source_sort(&stacks->source);
  return &stacks->source;
}

TensorSource *split_fused_experts(Arena *arena, TensorSource *source, bool is_safetensors,
                                  const ModelConfig *model, Error *error) {
  bool alternates = is_safetensors && model->architecture->has_alternating_experts;
  return open_stacks((Lister){arena, .alternates = alternates, .error = error}, source, model, find_fused);
}

TensorSource *stack_single_experts(Arena *arena, TensorSource *source, const ModelConfig *model,
                                   Error *error) {
  return open_stacks((Lister){arena, .error = error}, source, model, find_singles);
}
