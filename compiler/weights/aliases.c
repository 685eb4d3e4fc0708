#include "compiler/weights/aliases.h"

#include "compiler/base/path.h"

#include <string.h>

#define BODY "model."
#define HEAD "lm_head."

static const char *const BODY_MODULES[] = {"embed_tokens.", "layers.", "norm.", "rotary_emb."};

// A model that was saved without its head lacks the prefix, and one saved from inside a wrapper has another.
static const char *usual_name(Arena *arena, const char *name) {
  if (starts_with(name, BODY BODY) || starts_with(name, BODY HEAD)) return name + strlen(BODY);
  for (size_t i = 0; i < COUNT_OF(BODY_MODULES); i++)
    if (starts_with(name, BODY_MODULES[i])) return arena_format(arena, BODY "%s", name);
  return name;
}

static bool rename_tensors(Arena *arena, TensorSource *source, bool tied, Error *error) {
  SourceTensor *head = NULL;
  bool has_embedding = false;
  for (size_t i = 0; i < source->tensors.count; i++) {
    SourceTensor *tensor = &source->tensors.items[i];
    tensor->name = usual_name(arena, tensor->name);
    if (!strcmp(tensor->name, HEAD_TENSOR)) head = tensor;
    has_embedding |= !strcmp(tensor->name, EMBEDDING_TENSOR);
  }
  if (tied && head && !has_embedding) head->name = EMBEDDING_TENSOR;
  const SourceTensor *twin = source_sort(source);
  return !twin || fail(error, "the checkpoint holds tensor %.200s under two names", twin->name);
}

// Such as the value head that reinforcement learning leaves. A stray tensor inside the model stays, to be
// refused: it means that the config is wrong.
static void drop_other_heads(Job *job, TensorSource *source) {
  size_t kept = 0;
  const char *first = NULL;
  for (size_t i = 0; i < source->tensors.count; i++) {
    SourceTensor tensor = source->tensors.items[i];
    if (starts_with(tensor.name, BODY) || starts_with(tensor.name, HEAD))
      source->tensors.items[kept++] = tensor;
    else if (!first)
      first = tensor.name;
  }
  source->tensors.count = kept;
  if (first)
    job_note(job, arena_format(&job->arena, "tensors outside the language model are not used, such as %.200s",
                               first));
}

bool resolve_aliases(Job *job, TensorSource *source, bool *tied, Error *error) {
  if (!rename_tensors(&job->arena, source, *tied, error)) return false;
  if (source_find(source, EMBEDDING_TENSOR)) drop_other_heads(job, source);
  const SourceTensor *head = source_find(source, HEAD_TENSOR);
  if (!*tied || !head) return true;
  if (!source_compare(source, source_find(source, EMBEDDING_TENSOR), head, tied, error)) return false;
  if (!*tied)
    job_note(job, "the config ties the head to the embedding, but they differ, so the pack holds both");
  return true;
}
