#include "compiler/gates/candidate.h"

#include "compiler/base/numbers.h"

enum { ROWS_AT_ONCE = 64 };

typedef struct {
  Candidate candidate;
  Job *job;
  const DevicePack *pack;
  uint32_t vocab_size;
  float *logits; // [ROWS_AT_ONCE][vocab_size]
} OnDevice;

static bool score(Candidate *candidate, const Span *spans, size_t count, Observer observer, Error *error) {
  OnDevice *self = (OnDevice *)candidate;
  uint64_t done = 0, total = 0;
  for (size_t i = 0; i < count; i++) total += spans[i].scored;
  for (size_t i = 0; i < count; i++) {
    for (uint32_t row = 0; row < spans[i].scored; row += ROWS_AT_ONCE) {
      uint32_t rows = smaller(ROWS_AT_ONCE, spans[i].scored - row);
      size_t end = spans[i].count - spans[i].scored + row + rows;
      ingot_error cause;
      if (ingot_session_score(self->pack->session, spans[i].tokens, end, rows, self->logits, &cause))
        return fail(error, "%s", cause.message);
      for (uint32_t j = 0; j < rows; j++)
        observer.logits(observer.user, i, row + j, self->logits + (size_t)j * self->vocab_size);
      observer.progress(observer.user, done += rows, total);
    }
  }
  return true;
}

typedef struct {
  Arena *arena;
  const Sample *prompt;
  Tokens expected;
  FreeRun *run;
} Listener;

static bool take_event(void *user, const ingot_event *event) {
  Listener *listener = user;
  FreeRun *run = listener->run;
  if (event->type == INGOT_EVENT_DONE) run->stopped = event->finish_reason == INGOT_FINISH_STOP;
  if (event->type != INGOT_EVENT_TOKEN) return true;
  size_t step = run->tokens.count;
  PUSH(listener->arena, run->tokens, event->token);
  return listener->prompt->must_stop ||
         (step < listener->expected.count && event->token == listener->expected.items[step]);
}

// This goes through prefill, decoding and the sampler, as an app's request does; scoring uses other kernels.
static bool run_freely(Candidate *candidate, const Sample *prompt, Tokens expected, const uint32_t *forced,
                       FreeRun *run, Error *error) {
  (void)forced;
  OnDevice *self = (OnDevice *)candidate;
  Listener listener = {&self->job->arena, prompt, expected, run};
  uint32_t steps = prompt->must_stop ? prompt->max_tokens : (uint32_t)expected.count;
  return device_reply_greedily(self->pack, prompt->given, steps, take_event, &listener, error);
}

Candidate *candidate_on_device(Job *job, const DevicePack *loaded) {
  const ingot_pack_info *pack = ingot_pack_describe(loaded->pack);
  OnDevice *self = NEW(&job->arena, OnDevice, 1);
  *self = (OnDevice){{.score = score, run_freely},
                     job,
                     loaded,
                     pack->vocabulary_size,
                     NEW(&job->arena, float, (size_t)ROWS_AT_ONCE * pack->vocabulary_size)};
  tokens_append(&job->arena, &self->candidate.stop_ids, pack->stop_tokens, pack->stop_token_count);
  return &self->candidate;
}
