// The DSpark drafter: a few Qwen3 layers that fill in a block of masked tokens at once. They attend to keys
// and values made from the target's own hidden states, and use the target's embedding and head.
#pragma once

#include "models/draft_config.h"
#include "models/models.h"

// The target's residual stream can be too large for f16, so its taps come scaled down by this.
#define DSPARK_TAP_SCALE 16

// Its graph has three parts, in this order. The first adds the tapped tokens, its one input, to the caches.
// The second, from the first gather on, gives the block's logits. The third, from the second gather on, turns
// a draft into a bias on the next one's logits.
typedef enum { DSPARK_LOGITS, DSPARK_BLOCK_CONFIDENCE, DSPARK_MARKOV_CONFIDENCE, DSPARK_BIAS } DsparkOutput;

bool dspark_graph(Config *config, const DraftConfig *draft, const Graph *target, uint32_t context,
                  Graph *graph);

// Its `build` makes only the block's layers, to read their config.
extern const Architecture architecture_dspark;
