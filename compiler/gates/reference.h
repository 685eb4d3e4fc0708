// The source model's answers to a test set.
#pragma once

#include "compiler/gates/greedy.h"
#include "compiler/gates/sketch.h"

// What ends a reply.
typedef struct {
  Tokens ids;
  bool has_strings;
} Stops;

// What the source predicts once its weights are rounded as a pack's are.
typedef struct {
  uint64_t key;                   // stands for that rounding, and for the long sample
  Sketch **sketches;              // by sample and then by token; NULL if there is no simulation
  const Interpreter *interpreter; // of the rounded weights, for the samples that have no sketches yet
} Simulated;

typedef struct Reference {
  const TestSet *set;
  Stops stops;
  TextProcessor processor; // the source's; it may lack a tokenizer or a template
  Reply *replies;          // by sample. The "reply" of a stretch of text is its scored tokens
  size_t answered;         // the samples that it answers: all, or all but the long one
  Simulated simulated;

  // All the logits of a text would fill the memory. This gives the stretches from `first` up to `end` their
  // predictions and rows, in `scratch`. Call it for each batch in turn. It is NULL for a file of version 1,
  // which has all of the predictions at once, and only the spot checks' rows.
  bool (*read_batch)(struct Reference *reference, Arena *scratch, size_t first, size_t end, Error *error);
  void *reader; // for that function
} Reference;

// A reference with the text's tokens in place.
Reference reference_blank(Arena *arena, const TestSet *set, Stops stops);

// Replies to the prompts, and leaves the text to `read_batch`. The interpreter must outlive the reference.
bool reference_compute(Job *job, const Interpreter *interpreter, Reference *reference, Error *error);

// Gives the samples from `first` up to `end` their sketches, unless they have them.
bool reference_simulate(Job *job, Reference *reference, size_t first, size_t end, Error *error);

// Whether the interpreter predicts after the prompts what the reference does.
bool reference_is_of(Job *job, const Interpreter *interpreter, const Reference *reference, bool *same,
                     Error *error);

// The spans whose logits line up with the replies of each sample.
Span *reference_spans(Arena *arena, const Reference *reference);

// The `vocabulary` gate looks at a few positions of the first window. Gives a position's number among them,
// or SPOT_CHECKS if it is none.
enum { SPOT_CHECKS = 8 };
uint32_t reference_spot_check(const Reference *reference, size_t sample, uint32_t row);
