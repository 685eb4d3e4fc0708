// What the gates judge: a pack on a device, or a recipe's weights in the interpreter.
#pragma once

#include "compiler/gates/device.h"
#include "compiler/gates/reference.h"

// A greedy reply. It may be cut short after its first difference from the expected one.
typedef struct {
  Tokens tokens;
  bool stopped; // at a stop token or string
} FreeRun;

// An implementation embeds this as its first member.
typedef struct Candidate {
  Tokens stop_ids;
  bool is_pack;
  // Delivers the logits of each sample's span, as interpreter_run does.
  bool (*score)(struct Candidate *candidate, const Sample *samples, const Span *spans, size_t count,
                Observer observer, Error *error);
  // `forced` holds its choices when it was fed the `expected` tokens. A prompt that must stop is run to its
  // end.
  bool (*run_freely)(struct Candidate *candidate, const Sample *prompt, Tokens expected,
                     const uint32_t *forced, FreeRun *run, Error *error);
} Candidate;

Candidate *candidate_on_device(Job *job, const DevicePack *loaded);
Candidate *candidate_in_interpreter(Job *job, const Interpreter *interpreter, uint32_t vocabulary,
                                    Tokens stop_ids);
