// An app's Vulkan device. It watches the calls that libingot makes on it, and can make up their results.
#pragma once

#include <volk.h>

#include <ingot_vulkan.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                                                     \
  ((condition) ? (void)0 : ((void)fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(3)))

typedef struct {
  ingot_vulkan_device gpu;
  VkDeviceCreateInfo info;

  // Set by tests.
  bool is_in_frame; // libingot may not wait
  bool is_busy, is_lost, is_portability_subset;
  bool poses_as_gpu; // on which the made-up times are 40 times as long
  bool lacks_timestamps;
  bool makes_up_times; // each pipeline takes 1, 2 or 3 ms, and each submission prints those of its dispatches
} Engine;

extern Engine engine;

// Creates the instance, and fills in `info` for one queue.
void engine_start(uint32_t api_version);
void engine_create_device(void);
void engine_stop(void);

// Uses the queue, and waits for all that is on it.
void engine_draw_frame(void);
