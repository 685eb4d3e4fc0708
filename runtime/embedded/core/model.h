// A loaded model. Nothing in it changes after the load.
#pragma once

#include "runtime/embedded/core/device.h"

struct ingot_model {
  ingot_model_info info;
  Device *device;
  const Variant *variant;
  bool can_rewind;              // by a few positions, at least
  uint32_t rewind_distance;     // from the furthest that has been written
  ingot_program_info *programs; // one for each of the variant's; a self-test has no role
};

// The place in the variant of what ingot_model_program calls `index`; the program count if there is none.
uint32_t ingot_find_listed_program(const ingot_model *model, size_t index);
