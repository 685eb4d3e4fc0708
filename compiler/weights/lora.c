// Sorts an adapter's tensors by what they change.
#include "compiler/weights/lora.h"

#include "compiler/base/path.h"
#include "compiler/weights/aliases.h"
#include "compiler/weights/safetensors.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define PEFT_PREFIX "base_model.model."

enum { MAX_RANK = 1 << 16, MAX_EXTENT = 1 << 24 };

// The first ending that fits says what a tensor is.
static const struct {
  const char *ending, *target;
  size_t member;
  bool transposed;
} ROLES[] = {
    {".lora_A.weight", ".weight", offsetof(LoraChange, a)},
    {".lora_B.weight", ".weight", offsetof(LoraChange, b)},
    {".lora_embedding_A", ".weight", offsetof(LoraChange, a), true},
    {".lora_embedding_B", ".weight", offsetof(LoraChange, b), true},
    {".base_layer.weight", ".weight", offsetof(LoraChange, copy)},
    {".original_module.weight", ".weight", offsetof(LoraChange, copy)},
    {".modules_to_save.weight", ".weight", offsetof(LoraChange, own)},
    {".base_layer.bias", ".bias", offsetof(LoraChange, own)},
    {".weight", ".weight", offsetof(LoraChange, own)},
    {".bias", ".bias", offsetof(LoraChange, own)},
};

static int compare_names(const void *a, const void *b) {
  return strcmp(((const LoraChange *)a)->name, ((const LoraChange *)b)->name);
}

static bool add_change(Arena *arena, Lora *lora, const SourceTensor *tensor, Error *error) {
  if (!tensor->rows || !tensor->columns || tensor->rows > MAX_EXTENT || tensor->columns > MAX_EXTENT)
    return fail(error, "the shape of tensor %.200s is invalid", tensor->name);
  const char *name = tensor->name + (starts_with(tensor->name, PEFT_PREFIX) ? strlen(PEFT_PREFIX) : 0);
  for (size_t i = 0; i < COUNT_OF(ROLES); i++) {
    if (!path_ends_with(name, ROLES[i].ending)) continue;
    int module_size = (int)(strlen(name) - strlen(ROLES[i].ending));
    LoraChange change = {arena_format(arena, "%.*s%s", module_size, name, ROLES[i].target),
                         .transposed = ROLES[i].transposed};
    *(const SourceTensor **)((char *)&change + ROLES[i].member) = tensor;
    PUSH(arena, lora->changes, change);
    return true;
  }
  return fail(error,
              "tensor %.200s is not part of a plain LoRA; merge the adapter with peft's merge_and_unload()",
              tensor->name);
}

static void join_changes(Lora *lora) {
  LoraChange *changes = lora->changes.items, *last = changes;
  qsort(changes, lora->changes.count, sizeof *changes, compare_names);
  for (const LoraChange *next = changes + 1; next < changes + lora->changes.count; next++) {
    if (compare_names(last, next)) *++last = *next;
    if (next->copy) last->copy = next->copy;
    if (next->own) last->own = next->own;
    if (next->a) last->a = next->a;
    if (next->b) last->b = next->b;
    last->transposed |= next->transposed;
  }
  lora->changes.count = (size_t)(last - changes) + 1;
}

static bool check_factors(LoraChange *change, Error *error) {
  const SourceTensor *a = change->a, *b = change->b;
  if (!a && !b) return true;
  if (!a || !b)
    return fail(error, "tensor %.200s has no lora_%c beside it", (a ? a : b)->name, a ? 'B' : 'A');
  if (a->rank != 2 || b->rank != 2 || a->rows != b->columns || a->rows > MAX_RANK)
    return fail(error, "tensors %.200s and %.200s must be matrices of one rank, at most %d", a->name, b->name,
                MAX_RANK);
  change->rank = (uint32_t)a->rows;
  return true;
}

bool lora_open(Arena *arena, const char *path, Lora *lora, Error *error) {
  *lora = (Lora){path, safetensors_open(arena, &path, 1, error)};
  if (!lora->tensors) return false;
  for (size_t i = 0; i < lora->tensors->tensors.count; i++)
    if (!add_change(arena, lora, &lora->tensors->tensors.items[i], error))
      return fail_within(error, "%s", path);
  join_changes(lora);
  for (size_t i = 0; i < lora->changes.count; i++)
    if (!check_factors(&lora->changes.items[i], error)) return fail_within(error, "%s", path);
  return true;
}

void lora_close(Lora *lora) {
  if (lora->tensors) source_close(lora->tensors);
}

bool lora_unwrap(Arena *arena, Lora *lora, const Architecture *architecture, Error *error) {
  LoraChange *changes = lora->changes.items;
  size_t kept = 0;
  for (size_t i = 0; i < lora->changes.count; i++)
    if ((changes[i].name = without_own_prefix(arena, architecture, changes[i].name)))
      changes[kept++] = changes[i];
  lora->changes.count = kept;
  qsort(changes, kept, sizeof *changes, compare_names);
  for (size_t i = 1; i < kept; i++)
    if (!compare_names(&changes[i - 1], &changes[i]))
      return fail(error, "%s changes %.200s under two names", lora->path, changes[i].name);
  return kept || fail(error, "%s changes only the towers for images or sound, which a pack does not hold",
                      lora->path);
}

const LoraChange *lora_find(const Lora *lora, const char *name) {
  return bsearch(&(LoraChange){name}, lora->changes.items, lora->changes.count, sizeof(LoraChange),
                 compare_names);
}

const SourceTensor *lora_start(const Lora *lora, const char *name) {
  const LoraChange *change = lora_find(lora, name), *twin = NULL;
  if (change && (change->own || change->copy)) return change->own ? change->own : change->copy;
  if (lora->tied_base && !strcmp(name, HEAD_TENSOR)) twin = lora_find(lora, EMBEDDING_TENSOR);
  if (lora->tied_base && !strcmp(name, EMBEDDING_TENSOR)) twin = lora_find(lora, HEAD_TENSOR);
  return twin ? twin->copy : NULL;
}

// In training, an update to one of two tied matrices leaves the other as it is.
bool lora_reshape(Lora *lora, ModelConfig *model, Error *error) {
  lora->tied_base = model->tied_head;
  const SourceTensor *embedding = lora_start(lora, EMBEDDING_TENSOR), *head = lora_start(lora, HEAD_TENSOR);
  const SourceTensor *either = embedding ? embedding : head;
  if (either && either->rows != model->vocab_size) {
    if (!embedding || !head)
      return fail(error,
                  "%s resizes the vocabulary from %u to %" PRIu64
                  ", but does not hold the resized %s; train and "
                  "save it with modules_to_save=[\"embed_tokens\", \"lm_head\"]",
                  lora->path, model->vocab_size, either->rows, embedding ? HEAD_TENSOR : EMBEDDING_TENSOR);
    model->vocab_size = (uint32_t)either->rows;
  }
  const LoraChange *input = lora_find(lora, EMBEDDING_TENSOR), *output = lora_find(lora, HEAD_TENSOR);
  int updates = (input && input->a) + (output && output->a);
  if (updates == 1 || (updates && !lora->tied_updates)) model->tied_head = false;
  return !model->tied_head || source_compare(lora->tensors, embedding, head, &model->tied_head, error);
}
