// Metrics against thresholds: the verdict of `ingotc verify`.
#pragma once

#include "compiler/gates/metrics.h"

typedef struct {
  Job *job;
  const TextProcessor *processor;
  const Reference *reference;
  const Metrics *metrics;
  Tokens stop_ids; // the candidate's
  Thresholds thresholds;
} Evidence;

// Adds `passed`, `gates`, `text` and `prompts` to the report, as docs/gates.md describes them.
void gates_judge(const Evidence *evidence, json_t *report);
