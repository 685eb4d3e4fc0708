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

typedef struct {
  const Span *spans;
  size_t index; // of the span in hand
  uint32_t row; // its next
  Observer observer;
  uint64_t done, total; // tokens of all spans; the first leaves out the one in hand
} Scoring;

static void deliver(Scoring *scoring, const float *logits) {
  const Span *span = &scoring->spans[scoring->index];
  const Observer *observer = &scoring->observer;
  observer->logits(observer->user, scoring->index, scoring->row++, logits);
  observer->progress(observer->user, scoring->done + span->count - span->scored + scoring->row,
                     scoring->total);
}

static bool score_at_once(const OnDevice *self, Scoring *scoring, Error *error) {
  const Span *span = &scoring->spans[scoring->index];
  while (scoring->row < span->scored) {
    uint32_t rows = smaller(ROWS_AT_ONCE, span->scored - scoring->row);
    size_t end = span->count - span->scored + scoring->row + rows;
    ingot_error cause;
    if (ingot_session_score(self->pack->session, span->tokens, end, rows, self->logits, &cause))
      return fail(error, "%s", cause.message);
    for (uint32_t i = 0; i < rows; i++) deliver(scoring, self->logits + (size_t)i * self->vocab_size);
  }
  return true;
}

// The span ends before the last token, which may then be any.
static ingot_status force_token(void *user, ingot_mask *mask, ingot_error *error) {
  (void)error;
  const Scoring *scoring = user;
  const Span *span = &scoring->spans[scoring->index];
  size_t next = span->count - span->scored + 1 + mask->count;
  mask->applies = next < span->count;
  if (mask->applies) mask->allowed[span->tokens[next] / 32] |= 1U << span->tokens[next] % 32;
  return INGOT_OK;
}

static bool take_logits(void *user, const ingot_event *event) {
  Scoring *scoring = user;
  if (event->type == INGOT_EVENT_PROMPT)
    scoring->observer.progress(scoring->observer.user, scoring->done + event->prompt_done, scoring->total);
  if (event->type == INGOT_EVENT_TOKEN) deliver(scoring, event->logits);
  return true;
}

// Generates a reply that a mask holds to the span's tokens.
static bool score_by_decoding(const OnDevice *self, Scoring *scoring, Error *error) {
  const Span *span = &scoring->spans[scoring->index];
  Tokens prompt = {(uint32_t *)span->tokens, span->count - span->scored + 1};
  ingot_request request = device_greedy_request(self->pack, prompt, span->scored);
  request.logits = request.ignore_stop = true;
  request.speculation = INGOT_SPECULATE_OFF;
  request.mask = force_token;
  request.mask_user = scoring;
  return device_generate(self->pack, request, take_logits, scoring, error) &&
         (scoring->row == span->scored ||
          fail(error, "the pack ended a reply of %u tokens after %u", span->scored, scoring->row));
}

static bool score(Candidate *candidate, const Sample *samples, const Span *spans, size_t count,
                  Observer observer, Error *error) {
  const OnDevice *self = (OnDevice *)candidate;
  Scoring scoring = {spans, .observer = observer};
  for (size_t i = 0; i < count; i++) scoring.total += spans[i].count;
  for (; scoring.index < count; scoring.done += spans[scoring.index++].count) {
    scoring.row = 0;
    if (!(samples[scoring.index].decoded ? score_by_decoding : score_at_once)(self, &scoring, error))
      return false;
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

// This goes through prefill, decoding and the sampler, as an app's request does.
static bool run_freely(Candidate *candidate, const Sample *prompt, Tokens expected, const uint32_t *forced,
                       FreeRun *run, Error *error) {
  (void)forced;
  OnDevice *self = (OnDevice *)candidate;
  Listener listener = {&self->job->arena, prompt, expected, run};
  uint32_t steps = prompt->must_stop ? prompt->max_tokens : (uint32_t)expected.count;
  return device_generate(self->pack, device_greedy_request(self->pack, prompt->given, steps), take_event,
                         &listener, error);
}

Candidate *candidate_on_device(Job *job, const DevicePack *loaded) {
  const ingot_pack_info *pack = ingot_pack_describe(loaded->pack);
  OnDevice *self = NEW(&job->arena, OnDevice, 1);
  *self = (OnDevice){{.is_pack = true, score, run_freely},
                     job,
                     loaded,
                     pack->vocabulary_size,
                     NEW(&job->arena, float, (size_t)ROWS_AT_ONCE * pack->vocabulary_size)};
  tokens_append(&job->arena, &self->candidate.stop_ids, pack->stop_tokens, pack->stop_token_count);
  return &self->candidate;
}
