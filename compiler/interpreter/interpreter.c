#include "compiler/interpreter/interpreter.h"

#include "compiler/backend/model.h"
#include "compiler/backend/rope.h"
#include "compiler/interpreter/pass.h"

#include <assert.h>
#include <string.h>

// Tokens that share one reading of the layers, and of the head. They bound the memory.
enum { BATCH_TOKENS = 2048, HEAD_TOKENS = 512 };

bool interpreter_open(Arena *arena, const BackendOptions *options, const TensorSource *source,
                      uint32_t context, Interpreter *interpreter, Error *error) {
  Model model;
  BackendOptions unquantized = *options;
  unquantized.quantization = (Quantization){0};
  if (!model_build(arena, &unquantized, source, &model, error)) return false;
  assert(model.graph.ops.items[model.graph.ops.count - 1]->kind == OP_LINEAR);
  float *rope = arena_alloc(arena, rope_table_bytes(options->model, context), 1);
  rope_fill_table(options->model, context, rope);
  *interpreter = (Interpreter){model.graph, source, options->threads, context, rope};
  return true;
}

KvCache *interpreter_new_cache(Arena *arena, const Interpreter *interpreter, uint32_t capacity) {
  KvCache *cache = NEW(arena, KvCache, 1);
  cache->history = NEW(arena, float *, interpreter->graph.ops.count);
  for (size_t i = 0; i < interpreter->graph.ops.count; i++) {
    const Op *op = interpreter->graph.ops.items[i];
    for (size_t j = 1; op->kind == OP_ATTENTION && j <= 2; j++)
      cache->history[op->inputs[j]->index] = NEW(arena, float, (size_t)capacity * op->inputs[j]->width);
  }
  return cache;
}

static bool deliver_rows(const Pass *pass, const size_t *tokens, size_t count, const Span *first_span,
                         Observer observer, Error *error) {
  const Op *head = pass_head(pass);
  size_t width = head->weight->columns;
  Arena arena = {0};
  float *x = NEW(&arena, float, count *width), *logits = NEW(&arena, float, count * head->width);
  for (size_t i = 0; i < count; i++)
    memcpy(x + i * width, pass_input(pass, head, 0) + tokens[i] * width, width * sizeof *x);
  bool computed = product(pass_matrix(pass, head), x, count, logits, error);
  for (size_t i = 0; computed && i < count; i++) {
    const Place *place = &pass->places[tokens[i]];
    observer.logits(observer.user, (size_t)(place->span - first_span),
                    place->offset - (place->span->count - place->span->scored), logits + i * head->width);
  }
  arena_free(&arena);
  return computed;
}

static bool deliver_logits(const Pass *pass, const Span *first_span, Observer observer, Error *error) {
  size_t tokens[HEAD_TOKENS];
  for (size_t next = 0; observer.logits && next < pass->tokens;) {
    size_t count = 0;
    for (; next < pass->tokens && count < HEAD_TOKENS; next++) {
      const Place *place = &pass->places[next];
      if (place->offset >= place->span->count - place->span->scored) tokens[count++] = next;
    }
    if (count && !deliver_rows(pass, tokens, count, first_span, observer, error)) return false;
  }
  return true;
}

static size_t batch_length(const Span *spans, size_t count) {
  size_t length = 1, tokens = spans[0].count;
  while (length < count && (tokens += spans[length].count) <= BATCH_TOKENS) length++;
  return length;
}

bool interpreter_run(const Interpreter *interpreter, const Span *spans, size_t count, Observer observer,
                     Error *error) {
  uint64_t done = 0, total = 0;
  for (size_t i = 0; i < count; i++) {
    assert((spans[i].cache ? spans[i].cache->count : 0) + spans[i].count <= interpreter->context);
    total += spans[i].count;
  }
  for (size_t first = 0, length; first < count; first += length) {
    if (observer.progress) observer.progress(observer.user, done, total);
    length = batch_length(spans + first, count - first);
    Pass pass = pass_start(interpreter, spans + first, length);
    bool ran = pass_forward(&pass, observer, false, error) && deliver_logits(&pass, spans, observer, error);
    done += pass.tokens;
    pass_finish(&pass);
    if (!ran) return false;
  }
  for (size_t i = 0; i < count; i++)
    if (spans[i].cache) spans[i].cache->count += spans[i].count;
  if (count && observer.progress) observer.progress(observer.user, done, total);
  return true;
}
