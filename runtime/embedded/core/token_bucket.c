#include "runtime/embedded/core/token_bucket.h"

enum {
  KNOWN_SAMPLES = 2,     // the first may include a driver's compiling, and is thrown away
  ADVANCED_TOKENS = 192, // a session may spend their allowance ahead, or it could never try a drafter
  MOST_SAVINGS = 32,     // so that a good stretch does not pay for a long bad one
};

void ingot_costs_learn(Costs *costs, CostKind kind, float seconds) {
  float *estimate = &costs->seconds[kind];
  if (!(seconds > 0)) return;
  if (costs->samples[kind] < KNOWN_SAMPLES) {
    costs->samples[kind]++;
    *estimate = seconds;
    return;
  }
  // An app that polls late makes one run seem long and the next short.
  *estimate += (smaller(larger(seconds, *estimate / 4), *estimate * 2) - *estimate) / 4;
}

bool ingot_costs_know(const Costs *costs, CostKind kind) { return costs->samples[kind] == KNOWN_SAMPLES; }

float ingot_cost(const Costs *costs, CostKind kind) {
  static const float USUAL[2][COST_KINDS] = {{1, 2.2F, 3, 0.03F}, {1, 4, 6, 0.4F}};
  static const float MOST[COST_KINDS] = {1, 12, 16, 1};
  if (!ingot_costs_know(costs, kind) || !ingot_costs_know(costs, COST_STEP))
    return USUAL[costs->is_on_cpu][kind];
  return smaller(costs->seconds[kind] / costs->seconds[COST_STEP], MOST[kind]);
}

// Drafts that come near to paying deserve more tries.
static float allowance(const TokenBucket *bucket) { return 0.03F + 0.06F * bucket->promise; }

void ingot_bucket_add_token(TokenBucket *bucket) {
  bucket->balance += allowance(bucket);
  bucket->tokens += bucket->tokens < ADVANCED_TOKENS;
}

void ingot_bucket_add_round(TokenBucket *bucket, float cost, uint32_t accepted) {
  bucket->balance = smaller(bucket->balance, MOST_SAVINGS) + (float)(1 + accepted) - cost;
  bucket->promise += (smaller((float)accepted / larger(cost - 1, 1), 1) - bucket->promise) / 4;
}

float ingot_bucket_funds(const TokenBucket *bucket, uint32_t tokens_left) {
  return bucket->balance + allowance(bucket) * (float)smaller(tokens_left, ADVANCED_TOKENS - bucket->tokens);
}
