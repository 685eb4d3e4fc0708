#include "compiler/gates/greedy.h"

#include "compiler/base/numbers.h"

typedef struct {
  Job *job;
  uint32_t vocabulary;
  Reply **replies; // by span
  bool finite;
} Step;

static void choose(void *user, size_t span, uint32_t row, const float *logits) {
  (void)row;
  Step *step = user;
  step->finite &= logits_are_finite(logits, step->vocabulary);
  uint32_t choice = logits_argmax(logits, step->vocabulary);
  PUSH(&step->job->arena, step->replies[span]->tokens, choice);
  PUSH(&step->job->arena, step->replies[span]->predictions,
       prediction_make(logits, step->vocabulary, choice));
}

// What a reply has yet to read, or nothing once it has ended.
static Span next_span(const Sample *prompt, const Reply *reply, Tokens stop_ids, KvCache *cache) {
  if (!reply->tokens.count) return (Span){prompt->given.items, (uint32_t)prompt->given.count, 1, cache};
  const uint32_t *last = &reply->tokens.items[reply->tokens.count - 1];
  bool ended = reply->tokens.count == prompt->max_tokens || tokens_include(stop_ids, *last);
  return (Span){last, !ended, 1, cache};
}

bool greedy_replies(Job *job, const Interpreter *interpreter, const Sample *prompts, size_t count,
                    uint32_t vocabulary, Tokens stop_ids, Reply *replies, Error *error) {
  Arena arena = {0};
  KvCache **caches = NEW(&arena, KvCache *, count);
  Span *spans = NEW(&arena, Span, count);
  Step step = {job, vocabulary, NEW(&arena, Reply *, count), true};
  uint32_t steps = 0;
  for (size_t i = 0; i < count; i++) {
    caches[i] =
        interpreter_new_cache(&arena, interpreter, (uint32_t)prompts[i].given.count + prompts[i].max_tokens);
    steps = larger(steps, prompts[i].max_tokens);
  }
  bool ran = true;
  for (uint32_t done = 0; ran && done < steps; done++) {
    size_t live = 0;
    for (size_t i = 0; i < count; i++) {
      spans[live] = next_span(&prompts[i], &replies[i], stop_ids, caches[i]);
      if (spans[live].count) step.replies[live++] = &replies[i];
    }
    ran = interpreter_run(interpreter, spans, live, (Observer){choose, .user = &step}, error) &&
          (step.finite || fail(error, "the model's logits on the CPU are NaN or infinite"));
    job_count(job, "replying on the CPU", done + 1, steps, "steps");
  }
  arena_free(&arena);
  return ran;
}
