// What the core needs from a GPU API. A build links one implementation.
#pragma once

#include "runtime/embedded/core/pack.h"

// A variant's kernels and weights on a device.
typedef struct Device Device;

typedef struct {
  Device *device;
  const Variant *variant;
  const ingot_device_info *info;
} DeviceChoice;

// Loads the first of the candidates that works, leaving room for a session of options->context.
ingot_status ingot_device_load(const ingot_pack *pack, const Variant *const *candidates, size_t count,
                               const ingot_model_options *options, DeviceChoice *choice, ingot_error *error);
void ingot_device_free(Device *device);

// The time, from an arbitrary start; it never goes back.
double ingot_seconds(void);

// A session's buffers, which start undefined, and its programs. Its runs execute in order.
typedef struct Runner Runner;

enum { RUNNER_QUEUE_LIMIT = 3 }; // runs that may be started and not yet collected

ingot_status ingot_runner_create(Device *device, uint32_t context, Runner **runner, ingot_error *error);

// Waits for its runs first.
void ingot_runner_free(Runner *runner);

// These take effect between the last run and the next, and need room for that run in the queue. The data is
// copied at once. Writes before one run must not overlap; they may follow a zeroing of the same bytes.
void ingot_runner_write(Runner *runner, const PackField *field, const void *data, size_t size);
void ingot_runner_zero(Runner *runner, uint32_t buffer, uint64_t offset, uint64_t size);

// Starts a program, and afterwards fetches the first `logits_size` bytes of PACK_FIELD_LOGITS.
ingot_status ingot_runner_run(Runner *runner, uint32_t program, size_t logits_size, ingot_error *error);

// Collects the oldest run if it has finished. `wait` gives it a moment, short enough to notice a
// cancellation.
ingot_status ingot_runner_collect(Runner *runner, bool wait, bool *finished, ingot_error *error);

// With a budget, runs are held. A step, or a collect that waits, submits that many seconds of them.
ingot_status ingot_runner_set_budget(Runner *runner, double seconds, ingot_error *error);
ingot_status ingot_runner_step(Runner *runner, ingot_error *error);

// Seconds, in the program's last run under a budget; 0 if there was none.
double ingot_runner_longest_dispatch(const Runner *runner, uint32_t program);

// PACK_FIELD_REPORT, within all of its buffer, and the fetched logits. What a collected run left is there
// until a later run replaces it.
const void *ingot_runner_report(const Runner *runner);
const float *ingot_runner_logits(const Runner *runner);

// With the queue empty, runs a program to its end and stores the time of each step.
ingot_status ingot_runner_time(Runner *runner, uint32_t program, double *seconds, ingot_error *error);
