// Gives a session's runs to the device in submissions short enough for its watchdog, or for an app's budget.
//
// A run that is expected to fit goes whole, and untimed. The others go in slices, one at a time, which are
// timed. Where a run is cut changes none of its results.
#pragma once

#include "runtime/embedded/core/device.h"
#include "runtime/embedded/core/timings.h"

typedef struct {
  Workload work;
  uint32_t end;    // the step at which a sliced run stops; 0 runs them all
  bool is_sliced;  // set it to have the run timed, however short it is
  double *profile; // if not NULL, it receives the time of each step of a sliced run
  uint32_t next;   // the pacer's own: the first step that has not been submitted
} Job;

typedef struct {
  Runner *runner;
  Timings timings;
  bool has_watchdog;
  double budget; // the app's; 0 if there is none

  Job jobs[RUNNER_QUEUE_LIMIT]; // oldest first
  uint32_t job_count;

  // The one slice that may be on the device.
  Part parts[RUNNER_QUEUE_LIMIT];
  uint32_t part_count;
  float expected[RUNNER_SLICE_LIMIT]; // seconds, for each dispatch
  double submitted_at;
} Pacer;

// Like the runner's functions of these names. Without a budget, both submit what they can; with one, only a
// collect that waits does.
ingot_status ingot_pacer_enqueue(Pacer *pacer, Job job, size_t logits_size, ingot_error *error);
ingot_status ingot_pacer_collect(Pacer *pacer, bool wait, bool *finished, ingot_error *error);

// Submits what fits the budget, unless a slice is still running.
ingot_status ingot_pacer_step(Pacer *pacer, ingot_error *error);

// Whether a run in the queue may yet change the timings.
bool ingot_pacer_is_timing(const Pacer *pacer);

// Whether each dispatch is short enough, given that none can be cut.
bool ingot_pacer_affords(const Pacer *pacer, const Workload *work, bool is_probe);
