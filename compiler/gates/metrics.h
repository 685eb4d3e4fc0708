// How a candidate's answers differ from the reference's.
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
  // The RMS distance of the logits from the simulation's, over the RMS of those, in the worst short sample.
  bool is_simulated;
  size_t worst_sample;
  double simulation_error;
  // Over the long sample: the same distance, or without a simulation the mean divergence.
  bool read_long_sample;
  double long_error;
  bool candidate_failed; // the cause of an error
} Metrics;

// Goes through the reference's batches. The long sample takes most of the time, so it is left out once the
// others are too far from the simulation.
bool metrics_measure(Job *job, Reference *reference, Candidate *candidate, const Thresholds *thresholds,
                     Metrics *metrics, Error *error);
