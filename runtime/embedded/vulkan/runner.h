// A session's Vulkan objects: programs.c builds them, and runner.c or slices.c submits them.
#pragma once

#include "runtime/embedded/vulkan/gpu.h"

// What one run adds around its program's recorded commands.
typedef struct {
  VkCommandBuffer writes, fetch;
  VkFence fence;
  bool has_writes, fetches, is_sliced;
  uint32_t program;
} Slot;

typedef struct Slice Slice;

struct Runner {
  Device *device;
  bool is_self_test; // it has the self-tests and their buffers, and no other programs
  Buffer *buffers;   // for each of the variant's; empty for the weights
  Buffer logits;     // created when they are first fetched
  VkDescriptorPool descriptor_pool;
  VkDescriptorSet *sets; // by first binding
  VkCommandPool command_pool;
  VkCommandBuffer *programs; // each recorded whole

  Slot slots[RUNNER_QUEUE_LIMIT];
  uint32_t oldest, queued;
  bool is_writing, has_zeroed; // the next slot's writes have begun; their last command was a fill
  VkResult write_result;
  bool should_spin;
  Slice *slice; // NULL until there has been one
};

static inline Slot *slot_at(Runner *runner, uint32_t run) {
  return &runner->slots[(runner->oldest + run) % RUNNER_QUEUE_LIMIT];
}

// programs.c

// Creates the buffers and records the programs.
ingot_status ingot_vk_build_programs(Runner *runner, uint32_t context, ingot_error *error);

// Steps `first` up to `end` of a program.
typedef struct {
  uint32_t program, first, end;
  // If there is a pool, its timestamp n follows the nth dispatch, counting those of earlier recordings.
  VkQueryPool timestamps;
  uint32_t earlier_dispatches;
} Recording;

ingot_status ingot_vk_record(const Runner *runner, const Recording *recording, VkCommandBuffer commands,
                             ingot_error *error);

// runner.c

// `wait` gives it a moment.
ingot_status ingot_vk_poll_fence(Runner *runner, VkFence fence, bool wait, bool *finished,
                                 ingot_error *error);

// slices.c

void ingot_vk_free_slice(Runner *runner);
