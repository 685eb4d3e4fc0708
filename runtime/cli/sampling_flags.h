// From the flags that shape sampling to a request.
#pragma once

#include "runtime/cli/cli.h"

typedef struct {
  Number temperature, top_p, min_p, presence_penalty, frequency_penalty, repetition_penalty;
  Count max_tokens, top_k, seed;
} SamplingFlags;

// clang-format off
#define SAMPLING_OPTIONS(flags) \
  {"max-tokens", OPTION_COUNT, &(flags).max_tokens, "N", "end the reply after N tokens", 'n'}, \
  {"temperature", OPTION_NUMBER, &(flags).temperature, "T", "0 always takes the likeliest token"}, \
  {"top-p", OPTION_NUMBER, &(flags).top_p, "P", "keep the likeliest tokens that add up to P"}, \
  {"top-k", OPTION_COUNT, &(flags).top_k, "K", "keep the K likeliest tokens; 0 keeps all"}, \
  {"min-p", OPTION_NUMBER, &(flags).min_p, "P", "keep tokens at least P times as likely as the best"}, \
  {"presence-penalty", OPTION_NUMBER, &(flags).presence_penalty, "X", "lower each token the reply has used"}, \
  {"frequency-penalty", OPTION_NUMBER, &(flags).frequency_penalty, "X", "lower a token for each use"}, \
  {"repetition-penalty", OPTION_NUMBER, &(flags).repetition_penalty, "X", "scale used tokens down; 1 is off"}, \
  {"seed", OPTION_COUNT64, &(flags).seed, "N", "make the reply repeatable"}
// clang-format on

// The pack's defaults with the flags over them, and a fresh seed unless one is given.
ingot_request make_request(const ingot_pack *pack, const SamplingFlags *flags);
