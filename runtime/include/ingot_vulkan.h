// Runs models on a Vulkan device and queue that the app owns. docs/guide/apps.md is the guide.
//
// An app that uses volk, or defines VK_NO_PROTOTYPES, does so before it includes this.
#ifndef INGOT_VULKAN_H
#define INGOT_VULKAN_H

#include "ingot.h"

#include <vulkan/vulkan_core.h>

#ifdef __cplusplus
extern "C" {
#endif

// Give it to ingot_model_load as the option `vulkan`. The handles and the lock must outlive the model; the
// struct and `create_info` are needed only during the call.
typedef struct ingot_vulkan_device {
  size_t size;
  PFN_vkGetInstanceProcAddr get_instance_proc_addr; // the library finds every Vulkan function through it
  VkInstance instance;
  VkPhysicalDevice physical_device;
  uint32_t api_version; // the instance's apiVersion: at least 1.1, and 1.2 for the faster variants

  // ingot_vulkan_add_needs does not read the rest.
  uint32_t queue_family; // it must support compute
  VkQueue queue;
  VkDevice device;
  const VkDeviceCreateInfo *create_info; // tells which extensions and features are enabled; NULL means none
  // Called around each use of the queue, from any thread. Both may be NULL if nothing else uses the queue
  // while a call on this model or its sessions is under way.
  void (*lock_queue)(void *user);
  void (*unlock_queue)(void *user);
  void *user;
} ingot_vulkan_device;

// The memory for what ingot_vulkan_add_needs has added.
typedef struct ingot_vulkan_needs ingot_vulkan_needs;

// Call it before vkCreateDevice. It adds to `create_info` the extensions and features of each of the pack's
// variants that the physical device supports. A feature that has a place in a structure of your pNext chain
// is switched on there, so those must be writable. After a failure nothing has changed.
//
// Free `*needs` when you are done with `create_info`, and before you close the pack.
INGOT_API ingot_status ingot_vulkan_add_needs(const ingot_pack *pack, const ingot_vulkan_device *device,
                                              VkDeviceCreateInfo *create_info, ingot_vulkan_needs **needs,
                                              ingot_error *error);
INGOT_API void ingot_vulkan_needs_free(ingot_vulkan_needs *needs);

#ifdef __cplusplus
}
#endif

#endif
