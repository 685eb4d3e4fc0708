// What `ingot bench` and its --profile share.
#pragma once

#include "runtime/cli/cli.h"
#include "runtime/cli/peaks.h"

typedef struct {
  ingot_session *session;
  ingot_request request; // the sampling settings
  uint32_t *tokens;      // random, as many as the context holds
  uint32_t repeats;
  const char *only; // comma-separated keys, or NULL for all
  bool embeds;
  json_t *result; // NULL to print text instead
  bool has_measured_peaks;
  Amounts peaks;
} Bench;

bool bench_wants(const Bench *bench, const char *key);

// Reads the first `prompt_count` tokens, or what is not cached of them, and generates exactly `count` more.
// Returns how many passes of the model they took.
uint32_t bench_generate(const Bench *bench, uint32_t prompt_count, uint32_t count);

// Sorts the values.
double median(double *values, size_t count);

void bench_profile(const Bench *bench);

enum { BENCH_MOST_SESSIONS = 32, BENCH_BATCH_PROMPT = 16 };

// Fills in a rate for each repeat, in tokens a second of all sessions together. Or it returns why it cannot.
const char *bench_batch(const Bench *bench, uint32_t sessions, double *rates);

// Embeds one pass of texts of this length, and returns how many it held: `most`, if they fit.
size_t bench_embed_pass(const Bench *bench, uint32_t length, size_t most);

// Texts a second.
double bench_embed(const Bench *bench, uint32_t length);
