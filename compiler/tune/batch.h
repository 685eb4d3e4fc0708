// A batch: a few candidates that are built into one pack, loaded side by side, checked and timed alternately.
#pragma once

#include "compiler/tune/benchmark.h"

enum { BATCH_ROUNDS = 7 };

typedef struct Candidate {
  Target target;
  const char *label;
  bool needs_resident; // it is pointless unless the resident kernel suits the model

  bool dropped;
  Error reason;
  const struct Candidate *twin; // an earlier one with the same kernels, which runs in its place

  // Seconds per token, and the weighted mean of them with its relative spread between rounds.
  double seconds[MOST_MEASURES], score, noise;

  // While the batch is open.
  Arena arena;
  Bytes section;
  uint64_t fingerprint;
  ingot_model *model;
  ingot_session *session;
  double samples[MOST_MEASURES][BATCH_ROUNDS];
} Candidate;

// Fill in the proxy, the device and the candidates, and do not move it while it is open.
typedef struct {
  const Proxy *proxy;
  const char *device;
  LIST(Candidate) candidates;
  Workload workload; // as it ran
  ingot_pack *pack;
  Candidate *running;
} Batch;

static inline bool candidate_runs(const Candidate *candidate) {
  return !candidate->dropped && !candidate->twin;
}

// A candidate's own failure only drops it. These fail when the batch as a whole cannot go on.
bool batch_open(Batch *batch, Error *error);
bool batch_run(Batch *batch, const Workload *workload, Error *error); // opens and closes it too
void batch_close(Batch *batch);

// Loads the first candidate of an open batch that the device runs, or returns NULL.
Candidate *batch_load_first(Batch *batch, Error *error);
