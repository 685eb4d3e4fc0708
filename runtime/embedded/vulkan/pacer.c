// Runs a session's programs in slices that fit a budget of GPU time.
//
// A slice is as many dispatches as are expected to fit, and at least one. Each is timed, and stands for its
// kernel's next dispatches in that program; layers share kernels, so one layer teaches the cost of all.
#include "runtime/embedded/vulkan/runner.h"

enum { SLICE_LIMIT = 1024 }; // dispatches

// For runs that are still held when the budget is lifted.
#define UNBUDGETED_SECONDS 0.1
// A prefill may have this many times the live rows of its last run.
#define STALE_MARGIN 4

struct Pacer {
  double budget;
  double *seconds; // [program][kernel]; 0 until it has been timed
  uint32_t last_program;

  // The one slice that may be on the GPU.
  bool is_running;
  VkFence fence;
  VkQueryPool timestamps;
  VkCommandBuffer commands[RUNNER_QUEUE_LIMIT]; // for each run that it has a part of
  uint32_t count;
  double *timed[SLICE_LIMIT]; // where each dispatch's time goes
  uint64_t ticks[SLICE_LIMIT + 1];
};

static ingot_status init_pacer(const Runner *runner, Pacer *pacer, ingot_error *error) {
  const Device *device = runner->device;
  pacer->seconds = ingot_allocate(&device->pack->info.allocator, device->variant->program_count,
                                  device->variant->kernel_count * sizeof *pacer->seconds);
  if (!pacer->seconds) return out_of_memory(error);
  TRY(ingot_vk_create_timestamps(device, SLICE_LIMIT + 1, &pacer->timestamps, error));
  for (uint32_t i = 0; i < RUNNER_QUEUE_LIMIT; i++)
    TRY(ingot_vk_allocate_commands(device, runner->command_pool, &pacer->commands[i], error));
  return ingot_vk_create_fence(device, &pacer->fence, error);
}

void ingot_vk_free_pacer(Runner *runner) {
  const Device *device = runner->device;
  if (!runner->pacer) return;
  device->vk->DestroyFence(device->handle, runner->pacer->fence, NULL);
  device->vk->DestroyQueryPool(device->handle, runner->pacer->timestamps, NULL);
  ingot_release(&device->pack->info.allocator, runner->pacer->seconds);
  ingot_release(&device->pack->info.allocator, runner->pacer);
  runner->pacer = NULL;
}

ingot_status ingot_runner_set_budget(Runner *runner, double seconds, ingot_error *error) {
  ingot_status status = INGOT_OK;
  if (!runner->pacer && seconds > 0) {
    runner->pacer = ingot_allocate(&runner->device->pack->info.allocator, 1, sizeof(Pacer));
    status = runner->pacer ? init_pacer(runner, runner->pacer, error) : out_of_memory(error);
  }
  if (status != INGOT_OK) ingot_vk_free_pacer(runner);
  if (runner->pacer) runner->pacer->budget = seconds;
  return status;
}

static double *kernel_seconds(const Runner *runner, uint32_t program) {
  return runner->pacer->seconds + (size_t)program * runner->device->variant->kernel_count;
}

double ingot_runner_longest_dispatch(const Runner *runner, uint32_t program) {
  double longest = 0;
  for (uint32_t i = 0; runner->pacer && i < runner->device->variant->kernel_count; i++)
    longest = GREATER(longest, kernel_seconds(runner, program)[i]);
  return longest;
}

bool ingot_vk_must_hold(const Runner *runner) {
  for (uint32_t i = 0; i < RUNNER_QUEUE_LIMIT; i++)
    if (runner->slots[i].state == SLOT_HELD) return true;
  return runner->pacer->budget > 0;
}

void ingot_vk_hold(Runner *runner, Slot *slot, uint32_t program) {
  const Variant *variant = runner->device->variant;
  slot->state = SLOT_HELD;
  slot->program = program;
  slot->next_step = 0;
  // Only one round after another has much the same rows and position as the last time.
  bool is_stale =
      program != runner->pacer->last_program || variant->programs[program].role != PACK_ROLE_DECODE;
  for (uint32_t i = 0; is_stale && i < variant->kernel_count; i++)
    kernel_seconds(runner, program)[i] *= STALE_MARGIN;
  runner->pacer->last_program = program;
}

// Adds the run's steps to the slice for as long as they fit, and returns the first that does not.
static uint32_t take_steps(const Runner *runner, const Slot *slot, double *seconds_left) {
  Pacer *pacer = runner->pacer;
  const Variant *variant = runner->device->variant;
  const PackProgram *program = &variant->programs[slot->program];
  uint32_t end = slot->next_step;
  for (; end < program->step_count && pacer->count < SLICE_LIMIT; end++) {
    double *seconds =
        kernel_seconds(runner, slot->program) + variant->steps[program->first_step + end].kernel;
    bool fits = *seconds > 0 && *seconds <= *seconds_left;
    if (!fits && pacer->count) break;
    *seconds_left = fits ? *seconds_left - *seconds : 0;
    pacer->timed[pacer->count++] = seconds;
  }
  return end;
}

static VkResult submit_slice(Runner *runner) {
  Pacer *pacer = runner->pacer;
  VkCommandBuffer batch[3 * RUNNER_QUEUE_LIMIT];
  uint32_t count = 0;
  double seconds_left = pacer->budget > 0 ? pacer->budget : UNBUDGETED_SECONDS;
  pacer->count = 0;
  for (uint32_t i = 0; i < runner->queued; i++) {
    Slot *slot = &runner->slots[(runner->oldest + i) % RUNNER_QUEUE_LIMIT];
    if (slot->state != SLOT_HELD) continue;
    const PackProgram *program = &runner->device->variant->programs[slot->program];
    Part part = {program, slot->next_step, .timestamps = pacer->timestamps,
                 .earlier_dispatches = pacer->count};
    part.end = take_steps(runner, slot, &seconds_left);
    if (part.end == part.first) break;
    VkResult result = ingot_vk_record_part(runner, &part, pacer->commands[i]);
    if (result != VK_SUCCESS) return result;
    if (part.first == 0 && slot->has_writes) batch[count++] = slot->writes;
    batch[count++] = pacer->commands[i];
    slot->next_step = part.end;
    if (part.end < program->step_count) break;
    if (slot->fetches) batch[count++] = slot->fetch;
    slot->state = SLOT_IN_LAST_SLICE;
  }
  pacer->is_running = count > 0;
  return count ? ingot_vk_submit(runner->device, batch, count, pacer->fence) : VK_SUCCESS;
}

// Returns VK_NOT_READY while the slice is running.
static VkResult finish_slice(Runner *runner, bool wait) {
  Pacer *pacer = runner->pacer;
  if (!pacer->is_running) return VK_SUCCESS;
  VkResult result = ingot_vk_poll_fence(runner, pacer->fence, wait);
  if (result == VK_SUCCESS)
    result = ingot_vk_read_timestamps(runner->device, pacer->timestamps, pacer->count + 1, pacer->ticks);
  if (result != VK_SUCCESS) return result;
  for (uint32_t i = 0; i < pacer->count; i++) *pacer->timed[i] = 1e-9; // timed, even by a coarse clock
  for (uint32_t i = 0; i < pacer->count; i++) {
    double seconds = ingot_vk_seconds_between(runner->device, pacer->ticks[i], pacer->ticks[i + 1]);
    *pacer->timed[i] = GREATER(*pacer->timed[i], seconds);
  }
  for (uint32_t i = 0; i < RUNNER_QUEUE_LIMIT; i++)
    if (runner->slots[i].state == SLOT_IN_LAST_SLICE) runner->slots[i].state = SLOT_FINISHED;
  pacer->is_running = false;
  return VK_SUCCESS;
}

ingot_status ingot_runner_step(Runner *runner, ingot_error *error) {
  if (!runner->pacer) return INGOT_OK;
  VkResult result = finish_slice(runner, false);
  if (result == VK_SUCCESS) result = submit_slice(runner);
  return result == VK_NOT_READY ? INGOT_OK : ingot_vk_check(result, "run the model", error);
}

VkResult ingot_vk_poll_paced(Runner *runner, const Slot *slot, bool wait) {
  if (slot->state == SLOT_FINISHED) return VK_SUCCESS;
  VkResult result = finish_slice(runner, wait);
  if (result != VK_SUCCESS || slot->state == SLOT_FINISHED) return result;
  if (wait || runner->pacer->budget == 0) result = submit_slice(runner); // no step will come
  return result == VK_SUCCESS ? VK_NOT_READY : result;
}
