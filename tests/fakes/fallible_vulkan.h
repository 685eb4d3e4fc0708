// Stands between libingot and the real Vulkan loader, fails one call, and counts the objects that exist.
// To be quick, it keeps the first instance, device, layouts and pipelines, so it serves only one variant.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

typedef struct {
  // Set by tests.
  int failing_call;  // from 1, among the calls that can fail in this way
  bool loses_device; // for good; otherwise memory runs out, once

  atomic_int calls, live_objects;
  const char *_Atomic failed; // the function's name, once one has
} Faults;

extern Faults faults;

// Destroys what was kept.
void fallible_vulkan_finish(void);
