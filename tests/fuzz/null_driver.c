#include "tests/fuzz/null_driver.h"

#include "runtime/embedded/core/pack_variant.h"
#include "runtime/embedded/core/support.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

// NOLINTBEGIN(*-identifier-naming, misc-unused-parameters): these have Vulkan's names and parameters
#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { MEMORY_SIZE = 16 << 20 };

struct VkBuffer_T {
  VkDeviceSize size;
};

struct VkDeviceMemory_T {
  VkDeviceSize size;
  void *mapped;
};

static char anything; // the handle of whatever has no state

static void GetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *properties) {
  *properties = (VkPhysicalDeviceProperties){VK_API_VERSION_1_3, .deviceName = "null"};
  memset(&properties->limits, 1, sizeof properties->limits);
  properties->limits.minStorageBufferOffsetAlignment = 16;
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *properties) {
  VkPhysicalDeviceMaintenance3Properties *limits = properties->pNext;
  if (limits->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES)
    limits->maxMemoryAllocationSize = MEMORY_SIZE;
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *features) {
  memset(&features->features, 1, sizeof features->features);
  if (features->pNext) memset((VkBaseOutStructure *)features->pNext + 1, 1, 2 * sizeof(VkBool32));
}

static void GetPhysicalDeviceMemoryProperties2(VkPhysicalDevice device,
                                               VkPhysicalDeviceMemoryProperties2 *all) {
  all->memoryProperties = (VkPhysicalDeviceMemoryProperties){1, {{.propertyFlags = 0xF}}, 1, {{MEMORY_SIZE}}};
}

static void GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice device, uint32_t *count,
                                                   VkQueueFamilyProperties *families) {
  *count = 1;
  *families = (VkQueueFamilyProperties){VK_QUEUE_COMPUTE_BIT, 1, .timestampValidBits = 64};
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char *layer,
                                                   uint32_t *count, VkExtensionProperties *extensions) {
  *count = 1;
  *extensions = (VkExtensionProperties){"name"};
  return VK_SUCCESS;
}

static VkResult CreateBuffer(VkDevice device, const VkBufferCreateInfo *info, const void *allocator,
                             VkBuffer *buffer) {
  EXPECT(info->size);
  *buffer = fuzz_copy(&info->size, sizeof **buffer);
  return VK_SUCCESS;
}

static void DestroyBuffer(VkDevice device, VkBuffer buffer, const void *allocator) { free(buffer); }

static void GetBufferMemoryRequirements(VkDevice device, VkBuffer buffer, VkMemoryRequirements *needs) {
  *needs = (VkMemoryRequirements){buffer->size, 1, 1};
}

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info, const void *allocator,
                               VkDeviceMemory *memory) {
  if (info->allocationSize > MEMORY_SIZE) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  *memory = fuzz_copy(&(struct VkDeviceMemory_T){info->allocationSize}, sizeof **memory);
  return VK_SUCCESS;
}

static void FreeMemory(VkDevice device, VkDeviceMemory memory, const void *allocator) {
  if (memory) free(memory->mapped);
  free(memory);
}

// It starts with the report of a first round that went well.
static VkResult MapMemory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size,
                          VkMemoryMapFlags flags, void **mapped) {
  *mapped = memory->mapped = calloc(memory->size, 1);
  memcpy(*mapped, (uint32_t[]){0, PACK_ROUND_OK, 1, 'a'}, smaller(memory->size, 4 * sizeof(uint32_t)));
  return VK_SUCCESS;
}

static VkResult CreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                                   const void *allocator, VkShaderModule *module) {
  fuzz_touch(info->pCode, info->codeSize);
  return VK_SUCCESS;
}

static VkResult AllocateCommandBuffers(VkDevice device, const void *info, void **commands) {
  *commands = &anything;
  return VK_SUCCESS;
}

static void check_range(VkBuffer buffer, VkDeviceSize offset, VkDeviceSize size) {
  EXPECT(buffer && size && range_fits(offset, size, buffer->size));
}

static void UpdateDescriptorSets(VkDevice device, uint32_t count, const VkWriteDescriptorSet *write,
                                 uint32_t copy_count, const void *copies) {
  check_range(write->pBufferInfo->buffer, write->pBufferInfo->offset, write->pBufferInfo->range);
}

static void CmdUpdateBuffer(VkCommandBuffer commands, VkBuffer buffer, VkDeviceSize offset, VkDeviceSize size,
                            const void *data) {
  check_range(buffer, offset, size);
  fuzz_touch(data, size);
}

static void CmdFillBuffer(VkCommandBuffer commands, VkBuffer buffer, VkDeviceSize offset, VkDeviceSize size,
                          uint32_t value) {
  check_range(buffer, offset, size);
}

static void CmdCopyBuffer(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
                          const VkBufferCopy *copy) {
  check_range(from, copy->srcOffset, copy->size);
  check_range(to, copy->dstOffset, copy->size);
}

// These stand for many functions. Every calling convention in use lets them ignore the other arguments.
static VkResult create(VkDevice device, const void *info, const void *allocator, void **handle) {
  *handle = &anything;
  return VK_SUCCESS;
}

static VkResult succeed(void) { return VK_SUCCESS; }

static PFN_vkVoidFunction GetDeviceProcAddr(VkInstance instance, const char *name) {
#define OFFER(function)                                                                                      \
  if (strcmp(name, "vk" #function) == 0) return (PFN_vkVoidFunction)function
  OFFER(GetDeviceProcAddr);
  OFFER(GetPhysicalDeviceProperties);
  OFFER(GetPhysicalDeviceProperties2);
  OFFER(GetPhysicalDeviceFeatures2);
  OFFER(GetPhysicalDeviceMemoryProperties2);
  OFFER(GetPhysicalDeviceQueueFamilyProperties);
  OFFER(EnumerateDeviceExtensionProperties);
  OFFER(CreateBuffer);
  OFFER(DestroyBuffer);
  OFFER(GetBufferMemoryRequirements);
  OFFER(AllocateMemory);
  OFFER(FreeMemory);
  OFFER(MapMemory);
  OFFER(CreateShaderModule);
  OFFER(AllocateCommandBuffers);
  OFFER(UpdateDescriptorSets);
  OFFER(CmdUpdateBuffer);
  OFFER(CmdFillBuffer);
  OFFER(CmdCopyBuffer);
  bool creates = strstr(name, "Create") && !strstr(name, "Pipelines");
  return creates ? (PFN_vkVoidFunction)create : (PFN_vkVoidFunction)succeed;
}

// NOLINTEND(*-identifier-naming, misc-unused-parameters)

ingot_vulkan_device null_driver(void) {
  void *handle = &anything;
  return (ingot_vulkan_device){sizeof(ingot_vulkan_device), GetDeviceProcAddr, handle,          handle,
                               VK_API_VERSION_1_3,          .queue = handle,   .device = handle};
}
