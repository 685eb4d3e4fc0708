// The small kernels around a drafter's graph.
#pragma once

#include "compiler/kernels/kernel.h"

typedef struct DraftShape {
  uint32_t block_size, mask_token, tap_count;
  float tap_scale; // the target's residual stream can be too large for f16
  // If drafts end at the first that is in doubt: the drafter's activations that make up a confidence's logit,
  // as the first element of a row of the one plus the sum of the other.
  float confidence_threshold;
  uint32_t block_share, markov_share;
} DraftShape;

// `spec->activation` -> its columns of the operand that joins the taps. PARAMETER_NUMBER numbers the tap.
KernelBuilder tap_kernel;

// Follows the next token with masked ones, as the block's input.
KernelBuilder draft_block_kernel;

// Takes the best candidate as draft number PARAMETER_NUMBER (0 is the token before them), gathers its row for
// the Markov head, and ends the drafts there if the next is in doubt.
KernelBuilder draft_choice_kernel;
