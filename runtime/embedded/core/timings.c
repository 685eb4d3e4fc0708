#include "runtime/embedded/core/timings.h"

// A thousandth of what the least efficient kernels reach on an H100.
#define SLOWEST_FLOPS 4e9F
#define SLOWEST_BANDWIDTH 5e8F
#define SLOWEST_LAUNCH_SECONDS 1e-3F
#define SLOWEST_ROW_SECONDS 1e-6F // for steps that state no cost

enum { FARTHEST_EXTRAPOLATION = 16 }; // a timing says little of a dispatch that is larger still

static const PackStep *step_of(const Variant *variant, uint32_t program, uint32_t step) {
  return &variant->steps[variant->programs[program].first_step + step];
}

Timing *ingot_timing_of(const Timings *timings, const Workload *work, uint32_t step) {
  return &timings->kernels[step_of(timings->variant, work->program, step)->kernel];
}

static uint32_t all_rows(const Timings *timings, const Workload *work) {
  return larger(timings->variant->programs[work->program].rows, 1);
}

float ingot_step_size(const Timings *timings, const Workload *work, uint32_t step) {
  const PackStep *cost = step_of(timings->variant, work->program, step);
  float rows = (float)work->rows, position = (float)work->position;
  float share = rows / (float)all_rows(timings, work);
  // Rows that attend to earlier positions also attend to each other.
  float flops =
      cost->flops * (cost->flops_per_position > 0 ? share : 1) + cost->flops_per_position * position;
  float bytes = cost->bytes + cost->bytes_per_position * position;
  return share * (flops / SLOWEST_FLOPS + bytes / SLOWEST_BANDWIDTH) + rows * SLOWEST_ROW_SECONDS;
}

static float extrapolate(const Timing *timing, float size) {
  float seconds = timing->size > 0 ? timing->seconds * size / timing->size : SLOWEST_LAUNCH_SECONDS;
  return size > FARTHEST_EXTRAPOLATION * timing->size ? larger(seconds, size) : seconds;
}

// Kernels work in tiles, so fewer rows may be no quicker.
float ingot_step_seconds(const Timings *timings, const Workload *work, uint32_t step) {
  const Timing *timing = ingot_timing_of(timings, work, step);
  if (timing->size == 0)
    return ingot_step_size(timings, &(Workload){work->program, all_rows(timings, work), work->position},
                           step);
  float seconds = extrapolate(timing, ingot_step_size(timings, work, step));
  return larger(seconds, timing->seconds);
}

bool ingot_dispatches_fit(const Timings *timings, const Workload *work, double seconds) {
  for (uint32_t step = 0; step < timings->variant->programs[work->program].step_count; step++)
    if (extrapolate(ingot_timing_of(timings, work, step), ingot_step_size(timings, work, step)) > seconds)
      return false;
  return true;
}

uint32_t ingot_steps_to_time(const Variant *variant, uint32_t program) {
  const PackStep *steps = step_of(variant, program, 0);
  for (uint32_t last = variant->programs[program].step_count - 1;; last--) {
    uint32_t first_use = 0;
    while (steps[first_use].kernel != steps[last].kernel) first_use++;
    if (first_use == last) return last + 1;
  }
}
