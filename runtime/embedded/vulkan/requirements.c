// Decides whether a device can run a variant, and what must be enabled for it.
#include "runtime/embedded/vulkan/gpu.h"

enum { MATRIX_LIMIT = 256, VENDOR_APPLE = 0x106b };

typedef struct {
  Device *device;
  Needs *needs;
  const char *name; // of the requirement at hand
  Structure query;
  VkCooperativeMatrixPropertiesKHR matrices[MATRIX_LIMIT];
} Plan;

static bool enable_extension(Plan *plan, const char *name) {
  return ingot_vk_has_extension(plan->device->adapter, name) && ingot_vk_need_extension(plan->needs, name);
}

// A pack has the offsets of a 64-bit host. A 32-bit one has a shorter head, and may have less padding.
static bool locate_member(uint32_t type, uint32_t *offset, size_t core_size) {
  enum { HEAD = 16, LIMITS = 296, WIDE_LIMITS = 344 };
  if (*offset % 4 || *offset >= STRUCTURE_SIZE || (type && *offset < HEAD)) return false;
  if (type)
    *offset -= HEAD - sizeof(VkBaseOutStructure);
  else if (*offset >= WIDE_LIMITS)
    *offset -= WIDE_LIMITS - offsetof(VkPhysicalDeviceProperties, limits.bufferImageGranularity);
  else if (*offset >= LIMITS)
    *offset -= LIMITS - offsetof(VkPhysicalDeviceProperties, limits);
  return type || *offset < core_size;
}

static uint32_t word_at(const void *structure, uint32_t offset) {
  uint32_t word;
  memcpy(&word, (const char *)structure + offset, sizeof word);
  return word;
}

static bool enable_feature(Plan *plan, uint32_t type, uint32_t offset) {
  if (!locate_member(type, &offset, sizeof(VkPhysicalDeviceFeatures))) return false;
  plan->query = (Structure){.words = {type}};
  VkPhysicalDeviceFeatures2 core = {STYPE(PHYSICAL_DEVICE_FEATURES_2), .pNext = type ? &plan->query : NULL};
  plan->device->vk->GetPhysicalDeviceFeatures2(plan->device->adapter->handle, &core);
  return word_at(type ? (void *)&plan->query : &core.features, offset) &&
         ingot_vk_need_feature(plan->needs, (Feature){type, offset, plan->name});
}

static bool read_property(Plan *plan, uint32_t type, uint32_t offset, uint32_t *value) {
  const Adapter *adapter = plan->device->adapter;
  if (!locate_member(type, &offset, sizeof adapter->properties)) return false;
  plan->query = (Structure){.words = {type}};
  if (type) ingot_vk_query_properties(&plan->device->instance, adapter, &plan->query);
  *value = word_at(type ? (const void *)&plan->query : &adapter->properties, offset);
  return true;
}

static bool pin_subgroup_size(Plan *plan, uint32_t size, uint32_t most_subgroups) {
  Device *device = plan->device;
  if (device->adapter->api_version < VK_API_VERSION_1_3 &&
      !enable_extension(plan, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME))
    return false;
  VkPhysicalDeviceSubgroupSizeControlProperties sizes = {
      STYPE(PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES)};
  ingot_vk_query_properties(&device->instance, device->adapter, &sizes);
  if (size < sizes.minSubgroupSize || size > sizes.maxSubgroupSize || (size & (size - 1))) return false;
  bool can_pin = sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
  // MoltenVK pins nothing and states a range, but Apple's GPUs narrow only fragment shaders. Other GPUs
  // choose for each kernel, which no self-test would show.
  bool is_fixed = sizes.minSubgroupSize == sizes.maxSubgroupSize ||
                  (device->adapter->properties.vendorID == VENDOR_APPLE && size == sizes.maxSubgroupSize);
  if (can_pin ? most_subgroups > sizes.maxComputeWorkgroupSubgroups : !is_fixed) return false;
  device->needs_full_subgroups = true;
  device->pinned_subgroup_size = can_pin ? size : 0;
  enum { SIZE_CONTROL = 16, FULL_SUBGROUPS = 20 };
  uint32_t type = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES;
  return enable_feature(plan, type, SIZE_CONTROL) && enable_feature(plan, type, FULL_SUBGROUPS);
}

static bool enable_addresses(Plan *plan) {
  enum { BUFFER_DEVICE_ADDRESS = 16 };
  Device *device = plan->device;
  device->uses_addresses = true;
  return device->adapter->api_version >= VK_API_VERSION_1_2 &&
         device->variant->most_bindings <= sizeof((PushConstants){0}.addresses) / sizeof(VkDeviceAddress) &&
         enable_feature(plan, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES,
                        BUFFER_DEVICE_ADDRESS);
}

static bool has_matrix(Plan *plan, const uint32_t *values) {
  const Device *device = plan->device;
  PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list =
      device->vk->GetPhysicalDeviceCooperativeMatrixPropertiesKHR;
  if (!list || !ingot_vk_has_extension(device->adapter, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME))
    return false;
  uint32_t count = MATRIX_LIMIT;
  for (uint32_t i = 0; i < count; i++)
    plan->matrices[i] = (VkCooperativeMatrixPropertiesKHR){STYPE(COOPERATIVE_MATRIX_PROPERTIES_KHR)};
  if (list(device->adapter->handle, &count, plan->matrices) < VK_SUCCESS) return false;
  for (uint32_t i = 0; i < count; i++) {
    const VkCooperativeMatrixPropertiesKHR *matrix = &plan->matrices[i];
    if (matrix->MSize == values[0] && matrix->NSize == values[1] && matrix->KSize == values[2] &&
        matrix->AType == values[3] && matrix->BType == values[3] && matrix->CType == values[4] &&
        matrix->ResultType == values[4] && matrix->scope == VK_SCOPE_SUBGROUP_KHR &&
        !matrix->saturatingAccumulation)
      return true;
  }
  return false;
}

static bool is_excluded(Plan *plan, const uint32_t *values) {
  const Adapter *adapter = plan->device->adapter;
  uint32_t version = adapter->properties.driverVersion, is_exempt;
  if (adapter->driver_id != values[0] || version < values[1] || version > values[2]) return false;
  return !(values[3] && read_property(plan, values[3], values[4], &is_exempt) && is_exempt);
}

static bool meet(Plan *plan, const PackRequirement *requirement) {
  const Adapter *adapter = plan->device->adapter;
  const uint32_t *values = requirement->values;
  uint32_t value;
  switch (requirement->kind) {
  case PACK_REQUIRE_API_VERSION: return adapter->api_version >= values[0];
  case PACK_REQUIRE_EXTENSION: return enable_extension(plan, plan->name);
  case PACK_REQUIRE_FEATURE: return enable_feature(plan, values[0], values[1]);
  case PACK_REQUIRE_PROPERTY:
    return read_property(plan, values[0], values[1], &value) && value >= values[2] && value <= values[3];
  case PACK_REQUIRE_PROPERTY_BITS:
    return read_property(plan, values[0], values[1], &value) && (value & values[2]) == values[2];
  case PACK_REQUIRE_SUBGROUP_SIZE: return pin_subgroup_size(plan, values[0], values[1]);
  case PACK_REQUIRE_MATRIX: return has_matrix(plan, values);
  case PACK_REQUIRE_ADDRESSES: return enable_addresses(plan);
  case PACK_REQUIRE_NOT_DRIVER: return !is_excluded(plan, values);
  default: return false;
  }
}

static ingot_status meet_requirements(Plan *plan, ingot_error *error) {
  const Variant *variant = plan->device->variant;
  if (!variant->understood || variant->api != PACK_API_VULKAN)
    return ingot_fail(error, INGOT_ERROR_UNSUPPORTED, "it needs another or a newer runtime");
  // In packs of 0.1.0 it asks only for Mesa's vendor id, which Apple's GPUs have on Linux.
  if (strcmp(variant->info.name, "lavapipe") == 0 && plan->device->adapter->info.type != INGOT_DEVICE_CPU)
    return ingot_fail(error, INGOT_ERROR_DEVICE, "it needs a CPU");
  for (uint32_t i = 0; i < variant->requirement_count; i++) {
    const PackRequirement *requirement = &variant->requirements[i];
    plan->name = variant->bytes + requirement->name;
    const char *verb = requirement->kind == PACK_REQUIRE_NOT_DRIVER ? "excludes this driver:" : "needs";
    if (!meet(plan, requirement)) return ingot_fail(error, INGOT_ERROR_DEVICE, "it %s %s", verb, plan->name);
  }
  enable_extension(plan, "VK_KHR_portability_subset"); // a device that has it insists on it
  return INGOT_OK;
}

ingot_status ingot_vk_meet_requirements(Device *device, Needs *needs, ingot_error *error) {
  Plan *plan = ingot_allocate(&device->pack->info.allocator, 1, sizeof *plan);
  if (!plan) return out_of_memory(error);
  plan->device = device;
  plan->needs = needs;
  device->needs_full_subgroups = device->uses_addresses = false;
  device->pinned_subgroup_size = 0;
  ingot_status status = meet_requirements(plan, error);
  ingot_release(&device->pack->info.allocator, plan);
  return status;
}

static bool step_fits(const Variant *variant, const PackStep *step, const VkPhysicalDeviceLimits *limits) {
  for (int axis = 0; axis < 3; axis++)
    if (step->groups[axis] > limits->maxComputeWorkGroupCount[axis]) return false;
  for (uint32_t i = 0; i < variant->kernels[step->kernel].binding_count; i++)
    if (variant->bindings[step->first_binding + i].offset % limits->minStorageBufferOffsetAlignment)
      return false;
  return variant->most_bindings <= limits->maxPerStageDescriptorStorageBuffers;
}

ingot_status ingot_vk_check_limits(const Device *device, uint32_t context, ingot_error *error) {
  const Variant *variant = device->variant;
  const Adapter *adapter = device->adapter;
  uint64_t session_bytes = variant_session_cost(variant, context);
  if (variant->info.weight_bytes + session_bytes > adapter->free_bytes)
    return ingot_fail(error, INGOT_ERROR_MEMORY,
                      "it needs %llu MiB for weights and %llu MiB for a context of %u, and %llu MiB are free",
                      in_mib(variant->info.weight_bytes), in_mib(session_bytes), context,
                      (unsigned long long)adapter->free_bytes >> 20);
  for (uint32_t p = 0; p < variant->program_count; p++) {
    const PackProgram *program = &variant->programs[p];
    for (uint32_t i = 0; i < program->step_count; i++) {
      const PackStep *step = &variant->steps[program->first_step + i];
      if (!step_fits(variant, step, &adapter->properties.limits))
        return ingot_fail(error, INGOT_ERROR_DEVICE, "kernel %s is beyond the device's limits",
                          variant->bytes + variant->kernels[step->kernel].name);
    }
  }
  return ingot_vk_check_sizes(device, context, error);
}

ingot_status ingot_vk_check_sizes(const Device *device, uint32_t context, ingot_error *error) {
  const Variant *variant = device->variant;
  uint32_t longest = larger(device->pack->info.context, PACK_CPU_POSITIONS);
  if (device->adapter->info.type == INGOT_DEVICE_CPU && context > longest)
    return ingot_fail(error, INGOT_ERROR_CONTEXT, "a context of %u is more than a CPU's %u", context,
                      longest);
  for (uint32_t i = 0; i < variant->binding_count; i++) {
    const PackBinding *binding = &variant->bindings[i];
    if (binding->buffer >= variant->buffer_count) continue; // only unknown programs can use it
    const PackBuffer *buffer = &variant->buffers[binding->buffer];
    if (buffer->kind != PACK_BUFFER_WEIGHTS && !buffer_is_per_session(buffer)) continue;
    uint64_t size = buffer_size(buffer, context);
    if (binding->offset >= size)
      return ingot_fail(error, INGOT_ERROR_CONTEXT, "a context of %u is too short for the variant", context);
    if (size > device->adapter->largest_allocation ||
        binding_range(binding, size) > device->adapter->properties.limits.maxStorageBufferRange)
      return ingot_fail(error, INGOT_ERROR_MEMORY,
                        "a buffer of %llu MiB is too large for the device, at a context of %u", in_mib(size),
                        context);
  }
  return INGOT_OK;
}
