// What `ingot bench` compares its figures with: the device's measured peaks, and what a token asks of them.
#pragma once

#include "ingot.h"

typedef struct {
  double bytes, flops;
} Amounts;

// Each second's. Zeros if the pack has no programs to measure them, or the device no timestamps.
Amounts measure_peaks(ingot_session *session);

// Each token's, in the smallest program of that role, at that position. Zeros without timestamps.
Amounts token_cost(ingot_session *session, const char *role, uint32_t position);
