// From the flags that choose a device and a context to a session. A function that fails ends the process with
// a message.
#pragma once

#include "runtime/cli/cli.h"

typedef struct {
  const char *device, *variant;
  Count context;
  bool verbose;
  const char *speculate; // NULL is off
} ModelFlags;

// clang-format off
#define MODEL_OPTIONS(flags) \
  {"context", OPTION_COUNT, &(flags).context, "N", "tokens to remember, up to max_context_window_size"}, \
  {"device", OPTION_TEXT, &(flags).device, "D", "an index or part of a name from `ingot devices`"}, \
  {"variant", OPTION_TEXT, &(flags).variant, "V", "a name from `ingot inspect`, or the start of one"}, \
  {"verbose", OPTION_FLAG, &(flags).verbose, NULL, "log the choices made and the time taken", 'v'}

#define SPECULATE_OPTION(flags) \
  {"speculate", OPTION_TEXT, &(flags).speculate, "MODE", "off, ngram, draft, or auto: draft if the pack can"}
// clang-format on

// The mode that the flags name. It ends the process if there is no such mode, or the pack lacks it.
ingot_speculation chosen_speculation(const ingot_pack *pack, const ModelFlags *flags);

// Loads the model, with a progress line if it is slow, and makes a session of it.
ingot_model *open_model(const ingot_pack *pack, const ModelFlags *flags);
ingot_session *open_session(const ingot_pack *pack, const ModelFlags *flags);

// Frees the model too.
void close_session(ingot_session *session);

const ingot_model_info *describe_model(const ingot_session *session);
