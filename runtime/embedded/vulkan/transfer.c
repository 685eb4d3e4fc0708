// Moves a range of a session's buffer to or from the host.
#include "runtime/embedded/vulkan/pool.h"
#include "runtime/embedded/vulkan/runner.h"

enum { STAGING_SIZE = 8 << 20 };

static VkResult copy_and_wait(Runner *runner, VkBuffer from, VkBuffer to, VkBufferCopy range) {
  Device *device = runner->device;
  VkFence fence = slot_at(runner, 0)->fence;
  VkCommandBuffer commands = ingot_vk_continue_writes(runner);
  if (commands) device->vk->CmdCopyBuffer(commands, from, to, 1, &range);
  VkResult result = ingot_vk_end_writes(runner);
  if (result == VK_SUCCESS) result = ingot_vk_submit(device, &commands, 1, fence);
  if (result == VK_SUCCESS)
    result = device->vk->WaitForFences(device->handle, 1, &fence, VK_TRUE, UINT64_MAX);
  if (result != VK_SUCCESS) ingot_vk_wait_idle(device);
  return result;
}

ingot_status ingot_runner_transfer(Runner *runner, uint32_t buffer, uint64_t offset, char *data,
                                   uint64_t size, bool to_host, ingot_error *error) {
  const Buffer *own = &runner->buffers[buffer];
  Buffer staging;
  ingot_status status =
      ingot_vk_create_buffer(runner->device, smaller(size, STAGING_SIZE), MEMORY_HOST, &staging, error);
  for (uint64_t done = 0; status == INGOT_OK && done < size; done += STAGING_SIZE) {
    size_t part = (size_t)smaller(size - done, STAGING_SIZE);
    uint64_t place = own->offset + offset + done;
    if (!to_host) memcpy(staging.mapped, data + done, part);
    VkResult result =
        to_host ? copy_and_wait(runner, own->handle, staging.handle, (VkBufferCopy){place, 0, part})
                : copy_and_wait(runner, staging.handle, own->handle, (VkBufferCopy){0, place, part});
    status = ingot_vk_check(result, "copy a session's state", error);
    if (to_host) memcpy(data + done, staging.mapped, part);
  }
  ingot_vk_destroy_buffer(runner->device, &staging);
  return status;
}
