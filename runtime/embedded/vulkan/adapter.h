// The physical devices of a Vulkan instance.
#pragma once

#include "runtime/embedded/vulkan/api.h"

typedef struct {
  ingot_device_info info;
  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties properties;
  VkPhysicalDeviceMemoryProperties memory;
  VkExtensionProperties *extensions;
  uint32_t extension_count;
  uint32_t api_version; // the lower of the device's and the instance's
  uint32_t driver_id;   // 0 if unknown
  uint32_t queue_family, timestamp_bits;
  uint64_t free_bytes, largest_allocation;
  char driver[VK_MAX_DRIVER_NAME_SIZE + VK_MAX_DRIVER_INFO_SIZE], api[24];
} Adapter;

enum { ADAPTER_LIMIT = 32 };

typedef struct {
  ingot_allocator allocator;
  VkInstance handle; // NULL if it is the app's
  VulkanFunctions vk;
  Adapter *adapters[ADAPTER_LIMIT]; // best first; only those with Vulkan 1.1 and a compute queue
  uint32_t adapter_count;
} Instance;

// Close it even after a failure. The app's instance gets the app's physical device as its one adapter.
ingot_status ingot_vk_open_instance(Instance *instance, const ingot_allocator *allocator,
                                    uint32_t api_version, ingot_error *error);
ingot_status ingot_vk_borrow_instance(Instance *instance, const ingot_allocator *allocator,
                                      const ingot_vulkan_device *app, ingot_error *error);
void ingot_vk_close_instance(Instance *instance);

// Returns false unless there is such a family and it supports compute.
bool ingot_vk_use_queue_family(const Instance *instance, Adapter *adapter, uint32_t family);

bool ingot_vk_has_extension(const Adapter *adapter, const char *name);

// `structure` has its type set, and is otherwise zero.
void ingot_vk_query_properties(const Instance *instance, const Adapter *adapter, void *structure);
