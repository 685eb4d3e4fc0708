#include "runtime/embedded/vulkan/needs.h"

struct ingot_vulkan_needs {
  ingot_allocator allocator;
  VkPhysicalDeviceFeatures core_features;
  const char **extensions;
  Structure structures[]; // one for each feature, though most go unused
};

// Vulkan forbids chaining both a feature's own structure and that of the version which took it in. The latter
// repeats the former's members in order, from `offset` on.
static const struct {
  VkStructureType own, version;
  uint32_t offset;
} PROMOTIONS[] = {
#define PROMOTION(own, minor, first_member)                                                                  \
  {                                                                                                          \
    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##own##_FEATURES,                                                      \
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_##minor##_FEATURES,                                       \
        offsetof(VkPhysicalDeviceVulkan1##minor##Features, first_member)                                     \
  }
    PROMOTION(16BIT_STORAGE, 1, storageBuffer16BitAccess),
    PROMOTION(VARIABLE_POINTERS, 1, variablePointersStorageBuffer),
    PROMOTION(8BIT_STORAGE, 2, storageBuffer8BitAccess),
    PROMOTION(SHADER_ATOMIC_INT64, 2, shaderBufferInt64Atomics),
    PROMOTION(SHADER_FLOAT16_INT8, 2, shaderFloat16),
    PROMOTION(SCALAR_BLOCK_LAYOUT, 2, scalarBlockLayout),
    PROMOTION(SHADER_SUBGROUP_EXTENDED_TYPES, 2, shaderSubgroupExtendedTypes),
    PROMOTION(BUFFER_DEVICE_ADDRESS, 2, bufferDeviceAddress),
    PROMOTION(VULKAN_MEMORY_MODEL, 2, vulkanMemoryModel),
    PROMOTION(SUBGROUP_SIZE_CONTROL, 3, subgroupSizeControl),
    PROMOTION(ZERO_INITIALIZE_WORKGROUP_MEMORY, 3, shaderZeroInitializeWorkgroupMemory),
    PROMOTION(SHADER_INTEGER_DOT_PRODUCT, 3, shaderIntegerDotProduct),
    PROMOTION(MAINTENANCE_4, 3, maintenance4),
#undef PROMOTION
};

static bool is_listed(const char *const *names, uint32_t count, const char *name) {
  for (uint32_t i = 0; i < count; i++)
    if (strcmp(names[i], name) == 0) return true;
  return false;
}

bool ingot_vk_need_extension(Needs *needs, const char *name) {
  if (is_listed(needs->extensions, needs->extension_count, name)) return true;
  if (needs->extension_count == EXTENSION_LIMIT) return false;
  needs->extensions[needs->extension_count++] = name;
  return true;
}

bool ingot_vk_need_feature(Needs *needs, Feature feature) {
  for (uint32_t i = 0; i < needs->feature_count; i++)
    if (needs->features[i].type == feature.type && needs->features[i].offset == feature.offset) return true;
  if (needs->feature_count == FEATURE_LIMIT) return false;
  needs->features[needs->feature_count++] = feature;
  return true;
}

static char *find_structure(const VkDeviceCreateInfo *info, uint32_t type) {
  const VkBaseOutStructure *structure = info->pNext;
  while (structure && (uint32_t)structure->sType != type) structure = structure->pNext;
  return (char *)structure;
}

static VkBool32 *member_at(const char *structure, size_t offset) {
  return structure ? (VkBool32 *)(structure + offset) : NULL;
}

// NULL if `info` has no structure for it.
static VkBool32 *find_feature(const VkDeviceCreateInfo *info, const Feature *feature) {
  if (feature->type == 0) {
    const char *chained = find_structure(info, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2);
    return chained ? member_at(chained, offsetof(VkPhysicalDeviceFeatures2, features) + feature->offset)
                   : member_at((const char *)info->pEnabledFeatures, feature->offset);
  }
  for (size_t i = 0; i < COUNT_OF(PROMOTIONS); i++) {
    const char *version = find_structure(info, PROMOTIONS[i].version);
    if (version && (uint32_t)PROMOTIONS[i].own == feature->type)
      return member_at(version, PROMOTIONS[i].offset + feature->offset - sizeof(VkBaseOutStructure));
  }
  return member_at(find_structure(info, feature->type), feature->offset);
}

static bool is_version_structure(uint32_t type) {
  for (size_t i = 0; i < COUNT_OF(PROMOTIONS); i++)
    if ((uint32_t)PROMOTIONS[i].version == type) return true;
  return false;
}

static void enable_feature(const Feature *feature, Structure *spare, VkDeviceCreateInfo *info) {
  if (!find_feature(info, feature)) {
    spare->head = (VkBaseOutStructure){(VkStructureType)feature->type, (VkBaseOutStructure *)info->pNext};
    info->pNext = spare;
  }
  *find_feature(info, feature) = VK_TRUE;
}

static void enable_features(const Needs *needs, ingot_vulkan_needs *added, VkDeviceCreateInfo *info) {
  if (!find_structure(info, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2)) {
    if (info->pEnabledFeatures) added->core_features = *info->pEnabledFeatures;
    info->pEnabledFeatures = &added->core_features;
  }
  for (uint32_t i = 0; i < needs->feature_count; i++)
    if (is_version_structure(needs->features[i].type))
      enable_feature(&needs->features[i], &added->structures[i], info);
  for (uint32_t i = 0; i < needs->feature_count; i++)
    enable_feature(&needs->features[i], &added->structures[i], info);
}

static void enable_extensions(const Needs *needs, const char **names, VkDeviceCreateInfo *info) {
  for (uint32_t i = 0; i < info->enabledExtensionCount; i++) names[i] = info->ppEnabledExtensionNames[i];
  for (uint32_t i = 0; i < needs->extension_count; i++)
    if (!is_listed(names, info->enabledExtensionCount, needs->extensions[i]))
      names[info->enabledExtensionCount++] = needs->extensions[i];
  info->ppEnabledExtensionNames = names;
}

ingot_status ingot_vk_enable_needs(const Needs *needs, const ingot_allocator *allocator,
                                   VkDeviceCreateInfo *info, ingot_vulkan_needs **added, ingot_error *error) {
  size_t name_count = (size_t)info->enabledExtensionCount + needs->extension_count;
  const char **names = ingot_allocate(allocator, name_count, sizeof *names);
  if (!names) return out_of_memory(error);
  *added = ingot_allocate(allocator, 1, sizeof **added + needs->feature_count * sizeof(Structure));
  if (!*added) {
    ingot_release(allocator, (void *)names);
    return out_of_memory(error);
  }
  (*added)->allocator = *allocator;
  (*added)->extensions = names;
  enable_extensions(needs, names, info);
  enable_features(needs, *added, info);
  return INGOT_OK;
}

void ingot_vulkan_needs_free(ingot_vulkan_needs *needs) {
  if (!needs) return;
  ingot_allocator allocator = needs->allocator;
  ingot_release(&allocator, (void *)needs->extensions);
  ingot_release(&allocator, needs);
}

const char *ingot_vk_find_unmet_need(const Needs *needs, const VkDeviceCreateInfo *info) {
  for (uint32_t i = 0; i < needs->extension_count; i++)
    if (!is_listed(info->ppEnabledExtensionNames, info->enabledExtensionCount, needs->extensions[i]))
      return needs->extensions[i];
  for (uint32_t i = 0; i < needs->feature_count; i++) {
    const VkBool32 *enabled = find_feature(info, &needs->features[i]);
    if (!enabled || !*enabled) return needs->features[i].name;
  }
  return NULL;
}
