// How long dispatches will take, going by how long their kernels last took. Layers share kernels, so one
// layer teaches the cost of all.
#pragma once

#include "runtime/embedded/core/variant.h"

// A run of a program, with this many live rows at this position.
typedef struct {
  uint32_t program, rows, position;
} Workload;

// A kernel's dispatch of that size took that long. Both are 0 until there has been one.
typedef struct {
  float size, seconds;
} Timing;

typedef struct {
  const Variant *variant;
  Timing *kernels;
} Timings;

// Steps are counted from the program's first.
Timing *ingot_timing_of(const Timings *timings, const Workload *work, uint32_t step);

// The seconds that the step would take on the slowest GPU that is provided for.
float ingot_step_size(const Timings *timings, const Workload *work, uint32_t step);

// An estimate that errs on the long side.
float ingot_step_seconds(const Timings *timings, const Workload *work, uint32_t step);

// Whether no dispatch is expected to take more than `seconds`.
bool ingot_dispatches_fit(const Timings *timings, const Workload *work, double seconds);

// How many of the program's first steps it takes to use each of its kernels.
uint32_t ingot_steps_to_time(const Variant *variant, uint32_t program);
