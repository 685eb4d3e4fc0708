// From the flags and the input of `ingot run` to its request.
#pragma once

#include "runtime/cli/model_flags.h"
#include "runtime/cli/sampling_flags.h"
#include "runtime/cli/stream.h"

typedef struct {
  ModelFlags model;
  SamplingFlags sampling;
  ThinkingFlags thinking;
  const char *prompt, *system, *tokens, *logits, *schema;
  Texts stops, biases, choices;
  bool raw, reads_stdin, ignore_stop, json;
} RunFlags;

// The file that --json-schema names, or NULL if the flag is absent or holds the schema itself.
const char *schema_path(const char *flag);

// `defaults` holds the sampling, and any prompt ids.
ingot_reply *create_run_reply(const ingot_pack *pack, const ingot_request *defaults, const RunFlags *flags);
