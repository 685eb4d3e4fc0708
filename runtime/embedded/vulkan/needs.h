// The extensions and features that variants need, and their places in a VkDeviceCreateInfo.
#pragma once

#include "runtime/embedded/vulkan/api.h"

enum { STRUCTURE_SIZE = 4096, FEATURE_LIMIT = 64, EXTENSION_LIMIT = 32 };

// Room for any of Vulkan's feature and property structures, including those newer than these headers.
typedef union {
  VkBaseOutStructure head;
  uint32_t words[STRUCTURE_SIZE / 4];
} Structure;

typedef struct {
  uint32_t type; // of its structure; 0 is VkPhysicalDeviceFeatures
  uint32_t offset;
  const char *name;
} Feature;

typedef struct {
  Feature features[FEATURE_LIMIT];
  const char *extensions[EXTENSION_LIMIT];
  uint32_t feature_count, extension_count;
} Needs;

// Each returns false if there is no room.
bool ingot_vk_need_extension(Needs *needs, const char *name);
bool ingot_vk_need_feature(Needs *needs, Feature feature);

// Makes `info` enable them. It then points into `*added`.
ingot_status ingot_vk_enable_needs(const Needs *needs, const ingot_allocator *allocator,
                                   VkDeviceCreateInfo *info, ingot_vulkan_needs **added, ingot_error *error);

// The name of one that `info` does not enable, or NULL.
const char *ingot_vk_find_unmet_need(const Needs *needs, const VkDeviceCreateInfo *info);
