#include "compiler/gates/candidate.h"

typedef struct {
  Candidate candidate;
  Job *job;
  const Interpreter *interpreter;
  uint32_t vocabulary;
} InInterpreter;

static bool score(Candidate *candidate, const Sample *samples, const Span *spans, size_t count,
                  Observer observer, Error *error) {
  (void)samples;
  return interpreter_run(((InInterpreter *)candidate)->interpreter, spans, count, observer, error);
}

// The interpreter gives the same logits step by step as at once, so up to its first difference a free run is
// already known.
static bool run_freely(Candidate *candidate, const Sample *prompt, Tokens expected, const uint32_t *forced,
                       FreeRun *run, Error *error) {
  InInterpreter *self = (InInterpreter *)candidate;
  for (size_t step = 0; step < expected.count && !run->stopped; step++) {
    PUSH(&self->job->arena, run->tokens, forced[step]);
    run->stopped = tokens_include(candidate->stop_ids, forced[step]);
    if (forced[step] != expected.items[step]) break;
  }
  if (run->stopped || !prompt->must_stop) return true;
  Reply reply = {0};
  if (!greedy_replies(self->job, self->interpreter, prompt, 1, self->vocabulary, candidate->stop_ids, &reply,
                      error))
    return false;
  *run = (FreeRun){reply.tokens,
                   tokens_include(candidate->stop_ids, reply.tokens.items[reply.tokens.count - 1])};
  return true;
}

Candidate *candidate_in_interpreter(Job *job, const Interpreter *interpreter, uint32_t vocabulary,
                                    Tokens stop_ids) {
  InInterpreter *self = NEW(&job->arena, InInterpreter, 1);
  *self = (InInterpreter){{stop_ids, false, score, run_freely}, job, interpreter, vocabulary};
  return &self->candidate;
}
