// Submits a slice of the queued runs, which is recorded afresh, and times its dispatches.
#include "runtime/embedded/vulkan/runner.h"

struct Slice {
  VkFence fence;
  VkQueryPool timestamps;                       // unless the queue has none
  VkCommandBuffer commands[RUNNER_QUEUE_LIMIT]; // for each part
  uint32_t dispatches;
  uint64_t ticks[RUNNER_SLICE_LIMIT + 1];
  float seconds[RUNNER_SLICE_LIMIT];
};

bool ingot_runner_has_timestamps(const Runner *runner) { return runner->device->adapter->timestamp_bits; }

static ingot_status create_slice(Runner *runner, ingot_error *error) {
  const Device *device = runner->device;
  Slice *slice = runner->slice = ingot_allocate(&device->pack->info.allocator, 1, sizeof *slice);
  if (!slice) return out_of_memory(error);
  if (ingot_runner_has_timestamps(runner))
    TRY(ingot_vk_create_timestamps(device, RUNNER_SLICE_LIMIT + 1, &slice->timestamps, error));
  for (uint32_t i = 0; i < RUNNER_QUEUE_LIMIT; i++)
    TRY(ingot_vk_allocate_commands(device, runner->command_pool, &slice->commands[i], error));
  return ingot_vk_create_fence(device, &slice->fence, error);
}

void ingot_vk_free_slice(Runner *runner) {
  const Device *device = runner->device;
  if (!runner->slice) return;
  device->vk->DestroyFence(device->handle, runner->slice->fence, NULL);
  device->vk->DestroyQueryPool(device->handle, runner->slice->timestamps, NULL);
  ingot_release(&device->pack->info.allocator, runner->slice);
}

ingot_status ingot_runner_submit_slice(Runner *runner, const Part *parts, uint32_t count,
                                       ingot_error *error) {
  if (!runner->slice) TRY(create_slice(runner, error));
  Slice *slice = runner->slice;
  VkCommandBuffer batch[3 * RUNNER_QUEUE_LIMIT];
  uint32_t size = 0;
  slice->dispatches = 0;
  for (uint32_t i = 0; i < count; i++) {
    const Part *part = &parts[i];
    Slot *slot = slot_at(runner, part->run);
    slot->is_sliced = true;
    Recording recording = {slot->program, part->first, part->end, slice->timestamps, slice->dispatches};
    TRY(ingot_vk_record(runner, &recording, slice->commands[i], error));
    slice->dispatches += part->end - part->first;
    if (part->first == 0 && slot->has_writes) batch[size++] = slot->writes;
    batch[size++] = slice->commands[i];
    if (part->is_last && slot->fetches) batch[size++] = slot->fetch;
  }
  return ingot_vk_check(ingot_vk_submit(runner->device, batch, size, slice->fence), "run the model", error);
}

ingot_status ingot_runner_collect_slice(Runner *runner, bool wait, bool *finished, const float **seconds,
                                        ingot_error *error) {
  Slice *slice = runner->slice;
  *seconds = NULL;
  TRY(ingot_vk_poll_fence(runner, slice->fence, wait, finished, error));
  if (!*finished || !slice->timestamps) return INGOT_OK;
  VkResult result =
      ingot_vk_read_timestamps(runner->device, slice->timestamps, slice->dispatches + 1, slice->ticks);
  for (uint32_t i = 0; i < slice->dispatches; i++)
    slice->seconds[i] = (float)ingot_vk_seconds_between(runner->device, slice->ticks[i], slice->ticks[i + 1]);
  *seconds = slice->seconds;
  return ingot_vk_check(result, "run the model", error);
}
