// A session's Vulkan objects: programs.c builds them, and runner.c or pacer.c submits them.
#pragma once

#include "runtime/embedded/vulkan/gpu.h"

typedef enum {
  SLOT_SUBMITTED, // all at once, with its fence; the other states are the pacer's
  SLOT_HELD,
  SLOT_IN_LAST_SLICE,
  SLOT_FINISHED,
} SlotState;

// What one run adds around its program's recorded commands.
typedef struct {
  VkCommandBuffer writes, fetch;
  VkFence fence;
  bool has_writes, fetches;
  SlotState state;
  uint32_t program, next_step; // if it is held
} Slot;

typedef struct Pacer Pacer;

struct Runner {
  Device *device;
  bool is_self_test; // it has the self-tests and their buffers, and no other programs
  Buffer *buffers;   // for each of the variant's; empty for the weights
  Buffer logits;     // created when they are first fetched
  VkDescriptorPool descriptor_pool;
  VkDescriptorSet *sets; // by first binding
  VkCommandPool command_pool;

  // Program p is submitted in parts first_part[p] up to first_part[p + 1].
  VkCommandBuffer *parts;
  uint32_t *first_part;

  Slot slots[RUNNER_QUEUE_LIMIT];
  uint32_t oldest, queued;
  bool is_writing, has_zeroed; // the next slot's writes have begun; their last command was a fill
  VkResult write_result;
  bool should_spin;
  Pacer *pacer; // NULL until there is a budget
};

// programs.c

// Creates the buffers and records the programs.
ingot_status ingot_vk_build_programs(Runner *runner, uint32_t context, ingot_error *error);

// Steps `first` up to `end` of a program.
typedef struct {
  const PackProgram *program;
  uint32_t first, end;
  // If there is a pool, its timestamp n follows the nth dispatch, counting those of earlier parts.
  VkQueryPool timestamps;
  uint32_t earlier_dispatches;
} Part;

// Moves on to the part that the compiler made the next submission; false if there is none.
bool ingot_vk_next_part(const Runner *runner, Part *part);
VkResult ingot_vk_record_part(const Runner *runner, const Part *part, VkCommandBuffer commands);

// runner.c

// Returns VK_NOT_READY if it is not signalled; with `wait`, after a moment.
VkResult ingot_vk_poll_fence(Runner *runner, VkFence fence, bool wait);

// pacer.c

// Whether the next run is the pacer's, given that there is one.
bool ingot_vk_must_hold(const Runner *runner);
void ingot_vk_hold(Runner *runner, Slot *slot, uint32_t program);

// Like ingot_vk_poll_fence, for a run that was held.
VkResult ingot_vk_poll_paced(Runner *runner, const Slot *slot, bool wait);
void ingot_vk_free_pacer(Runner *runner);
