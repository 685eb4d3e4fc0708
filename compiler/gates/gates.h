// Findings against thresholds: the verdict of `ingotc verify`.
#pragma once

#include "compiler/gates/findings.h"

typedef struct {
  Job *job;
  const Codec *codec;
  const Reference *reference;
  const Findings *findings;
  Tokens stop_ids; // the subject's
  Thresholds thresholds;
} Evidence;

// Adds `passed`, `gates`, `text` and `prompts` to the report, as docs/gates.md describes them.
void gates_judge(const Evidence *evidence, json_t *report);
