// Whether speculation pays: what each kind of work is found to cost, and an account of the time saved and
// lost. The unit is the time of one plain decode step.
#pragma once

#include "runtime/embedded/core/support.h"

typedef enum { COST_STEP, COST_LOOKUP_ROUND, COST_DRAFTER_ROUND, COST_PREFILL_ROW, COST_KINDS } CostKind;

typedef struct {
  float seconds[COST_KINDS];
  uint8_t samples[COST_KINDS];
  bool is_on_cpu;
} Costs;

void ingot_costs_learn(Costs *costs, CostKind kind, float seconds);
bool ingot_costs_know(const Costs *costs, CostKind kind);

// In steps. Until it is known, it is what is usual for the type of device.
float ingot_cost(const Costs *costs, CostKind kind);

// Limits the rate of waste. Every token adds a little that speculation may waste, and rounds add what they
// save.
typedef struct {
  float balance;
  float promise;   // the share of their extra cost that recent rounds have earned back
  uint32_t tokens; // counted until the advance on the first ones has been earned
} TokenBucket;

void ingot_bucket_add_token(TokenBucket *bucket);
void ingot_bucket_add_round(TokenBucket *bucket, float cost, uint32_t accepted);

// What may be spent now, in a reply that may have this many more tokens.
float ingot_bucket_funds(const TokenBucket *bucket, uint32_t tokens_left);
