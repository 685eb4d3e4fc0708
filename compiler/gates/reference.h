// The source model's answers to a test set.
#pragma once

#include "compiler/gates/greedy.h"

enum { WHOLE_ROWS = 8 };

// What ends a reply.
typedef struct {
  Tokens ids;
  bool has_strings;
} Stops;

typedef struct {
  const TestSet *set;
  Stops stops;
  // By sample. A window's "reply" is the window without its first token.
  Reply *replies;
  // Every logit at a few of the text's positions, less their mean, in f16: [WHOLE_ROWS][vocabulary].
  uint16_t *whole_rows;
} Reference;

bool reference_compute(Job *job, const Interpreter *interpreter, const TestSet *set, Stops stops,
                       Reference *reference, Error *error);

// A reference with the windows' tokens in place, and room for their predictions.
Reference reference_blank(Arena *arena, const TestSet *set, Stops stops);

// The spans whose logits line up with the predictions of each sample.
Span *reference_spans(Arena *arena, const Reference *reference);

// Where a position's logits are in `whole_rows`, or NULL if they are not kept.
uint16_t *reference_whole_row(const Reference *reference, size_t sample, uint32_t row);
