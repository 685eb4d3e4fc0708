#include "compiler/weights/aliases.h"

#include "compiler/base/path.h"
#include "compiler/weights/safetensors.h"

#include <string.h>

#define BODY "model."
#define HEAD "lm_head."

const TensorSource *expected_tensors(Arena *arena, const ModelConfig *model) {
  Graph graph;
  model_graph(&(Config){model, arena, .error = &(Error){""}}, 0, &graph); // the recipe has checked the config
  TensorSource *expected = NEW(arena, TensorSource, 1);
  for (Weight *const *weight = graph.weights.items; weight < END_OF(graph.weights); weight++)
    PUSH(arena, expected->tensors, (SourceTensor){(*weight)->name, 2, (*weight)->rows, (*weight)->columns});
  source_sort(expected);
  return expected;
}

size_t parts_of_fused(Arena *arena, const TensorSource *expected, const char *name, TensorPart parts[3]) {
  for (const FusedModules *modules = FUSED_MODULES; modules->fused && !source_find(expected, name);
       modules++) {
    const char *module = strstr(name, modules->fused);
    size_t count = 0;
    for (; module && count < COUNT_OF(modules->parts) && modules->parts[count]; count++) {
      const char *own = arena_format(arena, "%.*s%s%s", (int)(module - name), name, modules->parts[count],
                                     module + strlen(modules->fused));
      const SourceTensor *part = source_find(expected, own);
      if (!part) return 0;
      bool is_bias = path_ends_with(own, ".bias");
      parts[count] = (TensorPart){own, is_bias ? part->columns : part->rows, part->columns};
    }
    if (count) return count;
  }
  return 0;
}

const char *without_own_prefix(Arena *arena, const Architecture *architecture, const char *name) {
  for (const Spelling *prefix = architecture->prefixes; prefix && prefix->own; prefix++) {
    if (!starts_with(name, prefix->own)) continue;
    if (!prefix->usual) return NULL;
    return without_own_prefix(arena, architecture,
                              arena_format(arena, "%s%s", prefix->usual, name + strlen(prefix->own)));
  }
  return name;
}

static bool sort_tensors(TensorSource *source, Error *error) {
  const SourceTensor *twin = source_sort(source);
  return !twin || fail(error, "the checkpoint holds tensor %.200s under two names", twin->name);
}

bool resolve_prefixes(Arena *arena, TensorSource *source, const Architecture *architecture, Error *error) {
  size_t kept = 0;
  for (size_t i = 0; i < source->tensors.count; i++) {
    SourceTensor tensor = source->tensors.items[i];
    if ((tensor.name = without_own_prefix(arena, architecture, tensor.name)))
      source->tensors.items[kept++] = tensor;
  }
  source->tensors.count = kept;
  return sort_tensors(source, error);
}

// A model that was saved without its head lacks the prefix, and one saved from inside a wrapper has another.
static const char *usual_name(Arena *arena, const TensorSource *expected, const char *name) {
  if (starts_with(name, BODY BODY) || starts_with(name, BODY HEAD)) return name + strlen(BODY);
  const char *prefixed = arena_format(arena, BODY "%s", name);
  return starts_with(name, "layers.") || source_find(expected, prefixed) ? prefixed : name;
}

// The first BERT checkpoints have TensorFlow's words.
static const char *modern_name(Arena *arena, const char *name) {
  bool is_gain = path_ends_with(name, ".LayerNorm.gamma");
  if (!is_gain && !path_ends_with(name, ".LayerNorm.beta")) return name;
  return arena_format(arena, "%.*s.%s", (int)(strrchr(name, '.') - name), name, is_gain ? "weight" : "bias");
}

static bool rename_tensors(Arena *arena, TensorSource *source, const ModelConfig *model, bool tied,
                           Error *error) {
  const TensorSource *expected = expected_tensors(arena, model);
  SourceTensor *head = NULL;
  bool has_embedding = false;
  for (size_t i = 0; i < source->tensors.count; i++) {
    SourceTensor *tensor = &source->tensors.items[i];
    tensor->name = usual_name(arena, expected, modern_name(arena, tensor->name));
    if (!strcmp(tensor->name, HEAD_TENSOR)) head = tensor;
    has_embedding |= !strcmp(tensor->name, EMBEDDING_TENSOR);
  }
  if (tied && head && !has_embedding) head->name = EMBEDDING_TENSOR;
  return sort_tensors(source, error);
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

bool resolve_aliases(Job *job, TensorSource *source, const ModelConfig *model, bool *tied, Error *error) {
  if (!resolve_prefixes(&job->arena, source, model->architecture, error) ||
      !rename_tensors(&job->arena, source, model, *tied, error))
    return false;
  if (model->architecture->transposed)
    safetensors_transpose(&job->arena, source, model->architecture->transposed);
  if (source_find(source, EMBEDDING_TENSOR)) drop_other_heads(job, source);
  const SourceTensor *head = source_find(source, HEAD_TENSOR);
  if (!*tied || !head) return true;
  if (!source_compare(source, source_find(source, EMBEDDING_TENSOR), head, tied, error)) return false;
  if (!*tied)
    job_note(job, "the config ties the head to the embedding, but they differ, so the pack holds both");
  return true;
}
