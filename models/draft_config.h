// A DSpark drafter's shape, checked against its target's.
#pragma once

#include "models/model_config.h"

enum { DRAFT_MOST_TAPS = 16, DRAFT_MOST_BLOCK = 7 };

typedef struct {
  // Of its own layers. The hidden size, which must be even, and the vocabulary are the target's.
  ModelConfig model;
  uint32_t block_size; // drafts in a round
  uint32_t mask_token, markov_rank;
  uint32_t taps[DRAFT_MOST_TAPS], tap_count; // the target's layers whose outputs it reads, in rising order
  bool has_confidence;
  double confidence_threshold; // drafts end before the first whose confidence is under this
} DraftConfig;

static inline bool draft_cuts_off(const DraftConfig *draft) {
  return draft->has_confidence && draft->confidence_threshold > 0;
}
