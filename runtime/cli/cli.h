// The `ingot` commands, and what every one of them needs.
#pragma once

#include "ingot.h"
#include "runtime/common/clock.h"
#include "runtime/common/options.h"
#include "runtime/common/program.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

// Each takes its own name as argv[0], and returns the exit status.
int command_run(int argc, char **argv);
int command_chat(int argc, char **argv);
int command_decide(int argc, char **argv);
int command_embed(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_render(int argc, char **argv);
int command_score(int argc, char **argv);
int command_tokenize(int argc, char **argv);
int command_bench(int argc, char **argv);
int command_inspect(int argc, char **argv);
int command_devices(int argc, char **argv);
int command_pull(int argc, char **argv);
int command_doctor(int argc, char **argv);

// Dies unless the status is INGOT_OK. A wrong argument counts as wrong usage.
static inline void check(ingot_status status, const ingot_error *error) {
  if (status != INGOT_OK)
    die(status == INGOT_ERROR_ARGUMENT ? EXIT_USAGE : EXIT_FAILURE, "%s", error->message);
}

static inline double rate(double tokens, double seconds) {
  return tokens > 0 && seconds > 0 ? tokens / seconds : 0;
}

static inline double in_mib(uint64_t bytes) { return (double)bytes / (1 << 20); }
