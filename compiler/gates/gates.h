// Metrics against thresholds: the verdict of `ingotc verify`.
#pragma once

#include "compiler/gates/metrics.h"

typedef struct {
  Job *job;
  const Reference *reference;
  const Candidate *candidate;
  const TextProcessor *processor; // the candidate's
  const Metrics *metrics;
  Thresholds thresholds;
  bool template_was_dropped; // by the recipe that the pack was compiled from
} Evidence;

// Adds `passed`, `gates`, `skipped`, `text` and `prompts` to the report. See docs/guide/gates.md.
void gates_judge(const Evidence *evidence, json_t *report);
