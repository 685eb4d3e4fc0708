// Thin wrappers over Vulkan's buffers, command buffers and queue.
#include "runtime/embedded/vulkan/gpu.h"

#define HOST_MEMORY (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)

VkResult ingot_vk_null_on_failure(VkResult result, void *object) {
  if (result != VK_SUCCESS) memset(object, 0, sizeof(uint64_t)); // the size of such a handle on any host
  return result;
}

bool ingot_vk_has_cached_host_memory(const Device *device) {
  const VkPhysicalDeviceMemoryProperties *memory = &device->adapter->memory;
  VkMemoryPropertyFlags wanted = HOST_MEMORY | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  for (uint32_t type = 0; type < memory->memoryTypeCount; type++)
    if ((memory->memoryTypes[type].propertyFlags & wanted) == wanted) return true;
  return false;
}

// Tries each heap that has such memory. Vulkan lists the plainer and faster types first.
static VkResult allocate(const Device *device, const VkMemoryRequirements *needs, VkMemoryPropertyFlags flags,
                         Buffer *buffer) {
  const VkPhysicalDeviceMemoryProperties *memory = &device->adapter->memory;
  VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
  uint32_t tried_heaps = 0;
  for (uint32_t type = 0; type < memory->memoryTypeCount && result == VK_ERROR_OUT_OF_DEVICE_MEMORY; type++) {
    const VkMemoryType *about = &memory->memoryTypes[type];
    if (!(needs->memoryTypeBits >> type & 1) || (about->propertyFlags & flags) != flags) continue;
    if (tried_heaps >> about->heapIndex & 1) continue;
    tried_heaps |= 1U << about->heapIndex;
    VkMemoryAllocateFlagsInfo addressable = {STYPE(MEMORY_ALLOCATE_FLAGS_INFO),
                                             .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryAllocateInfo info = {STYPE(MEMORY_ALLOCATE_INFO),
                                 .pNext = device->uses_addresses ? &addressable : NULL,
                                 .allocationSize = needs->size, .memoryTypeIndex = type};
    result = device->vk->AllocateMemory(device->handle, &info, NULL, &buffer->memory);
  }
  if (result != VK_SUCCESS) buffer->memory = VK_NULL_HANDLE;
  return result;
}

static VkResult create_buffer(const Device *device, MemoryKind kind, Buffer *buffer) {
  const VulkanFunctions *vk = device->vk;
  VkBufferCreateInfo info = {STYPE(BUFFER_CREATE_INFO), .size = buffer->size,
                             .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  if (device->uses_addresses) info.usage |= VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  VkResult result = CREATE_OBJECT(device, Buffer, &info, &buffer->handle);
  if (result != VK_SUCCESS) return result;
  VkMemoryRequirements needs;
  vk->GetBufferMemoryRequirements(device->handle, buffer->handle, &needs);
  if (kind == MEMORY_HOST) {
    result = allocate(device, &needs, HOST_MEMORY | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, buffer);
    if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY) result = allocate(device, &needs, HOST_MEMORY, buffer);
  } else {
    result = allocate(device, &needs, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, buffer);
    if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY && device->adapter->info.type != INGOT_DEVICE_DISCRETE)
      result = allocate(device, &needs, 0, buffer);
  }
  if (result == VK_SUCCESS) result = vk->BindBufferMemory(device->handle, buffer->handle, buffer->memory, 0);
  VkBufferDeviceAddressInfo which = {STYPE(BUFFER_DEVICE_ADDRESS_INFO), .buffer = buffer->handle};
  if (result == VK_SUCCESS && device->uses_addresses)
    buffer->address = vk->GetBufferDeviceAddress(device->handle, &which);
  if (result == VK_SUCCESS && kind == MEMORY_HOST)
    result = vk->MapMemory(device->handle, buffer->memory, 0, VK_WHOLE_SIZE, 0, &buffer->mapped);
  return result;
}

ingot_status ingot_vk_create_buffer(const Device *device, uint64_t size, MemoryKind kind, Buffer *buffer,
                                    ingot_error *error) {
  *buffer = (Buffer){.size = size};
  ingot_status status = ingot_vk_check(create_buffer(device, kind, buffer), "create a buffer", error);
  if (status != INGOT_OK && error) ingot_fail(error, status, "%s (%llu MiB)", error->message, in_mib(size));
  return status;
}

void ingot_vk_destroy_buffer(const Device *device, Buffer *buffer) {
  device->vk->DestroyBuffer(device->handle, buffer->handle, NULL);
  device->vk->FreeMemory(device->handle, buffer->memory, NULL);
  *buffer = (Buffer){0};
}

ingot_status ingot_vk_create_command_pool(const Device *device, VkCommandPool *pool, ingot_error *error) {
  VkCommandPoolCreateInfo info = {STYPE(COMMAND_POOL_CREATE_INFO),
                                  .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                  .queueFamilyIndex = device->adapter->queue_family};
  return ingot_vk_check(CREATE_OBJECT(device, CommandPool, &info, pool), "create a command pool", error);
}

ingot_status ingot_vk_allocate_commands(const Device *device, VkCommandPool pool, VkCommandBuffer *commands,
                                        ingot_error *error) {
  VkCommandBufferAllocateInfo info = {STYPE(COMMAND_BUFFER_ALLOCATE_INFO), .commandPool = pool,
                                      .commandBufferCount = 1};
  return ingot_vk_check(device->vk->AllocateCommandBuffers(device->handle, &info, commands),
                        "create a command buffer", error);
}

ingot_status ingot_vk_create_fence(const Device *device, VkFence *fence, ingot_error *error) {
  VkFenceCreateInfo info = {STYPE(FENCE_CREATE_INFO)};
  return ingot_vk_check(CREATE_OBJECT(device, Fence, &info, fence), "create a fence", error);
}

VkResult ingot_vk_begin(const Device *device, VkCommandBuffer commands, VkCommandBufferUsageFlags usage) {
  VkCommandBufferBeginInfo info = {STYPE(COMMAND_BUFFER_BEGIN_INFO), .flags = usage};
  return device->vk->BeginCommandBuffer(commands, &info);
}

static void lock_queue(Device *device) {
  if (device->app.lock_queue)
    device->app.lock_queue(device->app.user);
  else
    lock_acquire(&device->queue_lock);
}

static void unlock_queue(Device *device) {
  if (device->app.unlock_queue)
    device->app.unlock_queue(device->app.user);
  else
    lock_release(&device->queue_lock);
}

VkResult ingot_vk_submit(Device *device, const VkCommandBuffer *commands, uint32_t count, VkFence fence) {
  VkResult result = fence ? device->vk->ResetFences(device->handle, 1, &fence) : VK_SUCCESS;
  if (result != VK_SUCCESS) return result;
  VkSubmitInfo info = {STYPE(SUBMIT_INFO), .commandBufferCount = count, .pCommandBuffers = commands};
  lock_queue(device);
  result = device->vk->QueueSubmit(device->queue, 1, &info, fence);
  unlock_queue(device);
  return result;
}

// A fence can be waited for without the lock, which would hold up other sessions and the app's frames.
void ingot_vk_wait_idle(Device *device) {
  VkFence fence;
  bool has_fence = ingot_vk_create_fence(device, &fence, NULL) == INGOT_OK;
  if (!has_fence || ingot_vk_submit(device, NULL, 0, fence) != VK_SUCCESS ||
      device->vk->WaitForFences(device->handle, 1, &fence, VK_TRUE, UINT64_MAX) != VK_SUCCESS) {
    lock_queue(device);
    device->vk->QueueWaitIdle(device->queue);
    unlock_queue(device);
  }
  if (has_fence) device->vk->DestroyFence(device->handle, fence, NULL);
}

ingot_status ingot_vk_create_timestamps(const Device *device, uint32_t count, VkQueryPool *pool,
                                        ingot_error *error) {
  VkQueryPoolCreateInfo info = {STYPE(QUERY_POOL_CREATE_INFO), .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                .queryCount = count};
  return ingot_vk_check(CREATE_OBJECT(device, QueryPool, &info, pool), "create timestamps", error);
}

VkResult ingot_vk_read_timestamps(const Device *device, VkQueryPool pool, uint32_t count, uint64_t *ticks) {
  return device->vk->GetQueryPoolResults(device->handle, pool, 0, count, count * sizeof *ticks, ticks,
                                         sizeof *ticks, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
}

double ingot_vk_seconds_between(const Device *device, uint64_t earlier_ticks, uint64_t later_ticks) {
  uint64_t mask = UINT64_MAX >> (64 - device->adapter->timestamp_bits);
  return (double)((later_ticks - earlier_ticks) & mask) * device->adapter->properties.limits.timestampPeriod *
         1e-9;
}

void ingot_vk_barrier(const Device *device, VkCommandBuffer commands, VkPipelineStageFlags before,
                      VkPipelineStageFlags after) {
  VkMemoryBarrier barrier = {STYPE(MEMORY_BARRIER)};
  if (before & STAGE_COMPUTE) barrier.srcAccessMask |= VK_ACCESS_SHADER_WRITE_BIT;
  if (before & STAGE_TRANSFER) barrier.srcAccessMask |= VK_ACCESS_TRANSFER_WRITE_BIT;
  if (after & STAGE_COMPUTE) barrier.dstAccessMask |= VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT;
  if (after & STAGE_TRANSFER)
    barrier.dstAccessMask |= VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
  if (after & STAGE_HOST) barrier.dstAccessMask |= VK_ACCESS_HOST_READ_BIT;
  device->vk->CmdPipelineBarrier(commands, before, after, 0, 1, &barrier, 0, NULL, 0, NULL);
}
