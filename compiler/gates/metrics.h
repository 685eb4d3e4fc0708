// How a candidate's answers differ from the reference's. No threshold but the margin enters here.
#pragma once

#include "compiler/gates/candidate.h"

enum { SLICE_IDS = 128 };

typedef struct {
  uint32_t *forced;            // its choice at each step, when fed the reference's tokens
  uint32_t clear_steps, flips; // steps at or over the margin, and those of them where the choice differs
  FreeRun run;
  uint32_t agreed; // steps before the free run first differs, or either reply ends
} PromptMetrics;

typedef struct {
  PromptMetrics *prompts;
  // Over the text.
  uint64_t positions;
  double kl, top1, perplexity, reference_perplexity;
  // The slice of the vocabulary whose logits are furthest off, and by how many standard deviations of a row.
  uint32_t worst_slice;
  double vocabulary_error;
} Metrics;

bool metrics_measure(Job *job, const Reference *reference, Candidate *candidate, double margin,
                     Metrics *metrics, Error *error);
