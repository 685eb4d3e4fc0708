// Loads a pack on made-up GPUs, and prints what the runtime chose and said: choice_driver PACK < GPUS.json
//
// support/gpus.py describes them. The linker sends the loader here, and leaves out pipelines and weights.
#include "runtime/embedded/vulkan/gpu.h"

#include <jansson.h>
#include <stdio.h>

// NOLINTBEGIN(*-identifier-naming, *-reserved-identifier, misc-unused-parameters): Vulkan's and ld's names
#pragma GCC diagnostic ignored "-Wunused-parameter"

static json_t *gpus, *result; // a GPU's handle is its description

static json_t *get(VkPhysicalDevice gpu, const char *key) { return json_object_get((json_t *)gpu, key); }
static uint32_t number(VkPhysicalDevice gpu, const char *key) {
  return (uint32_t)json_integer_value(get(gpu, key));
}
static uint32_t item(const json_t *list, size_t i) {
  return (uint32_t)json_integer_value(json_array_get(list, i));
}

static VkResult EnumeratePhysicalDevices(VkInstance instance, uint32_t *count, VkPhysicalDevice *handles) {
  *count = (uint32_t)json_array_size(gpus);
  for (uint32_t i = 0; i < *count; i++) handles[i] = (VkPhysicalDevice)json_array_get(gpus, i);
  return VK_SUCCESS;
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice gpu, VkPhysicalDeviceProperties *properties) {
  *properties = (VkPhysicalDeviceProperties){VK_API_VERSION_1_2, .vendorID = number(gpu, "vendor"),
                                             .deviceType = number(gpu, "type")};
  (void)snprintf(properties->deviceName, sizeof properties->deviceName, "%s",
                 json_string_value(get(gpu, "name")));
  properties->limits = (VkPhysicalDeviceLimits){.maxStorageBufferRange = UINT32_MAX,
                                                .maxPerStageDescriptorStorageBuffers = 16,
                                                .maxComputeSharedMemorySize = number(gpu, "shared_kib") << 10,
                                                .maxComputeWorkGroupCount = {65535, 65535, 65535},
                                                .maxComputeWorkGroupInvocations = number(gpu, "threads"),
                                                .maxComputeWorkGroupSize = {number(gpu, "threads")},
                                                .minStorageBufferOffsetAlignment = 64};
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice gpu, VkPhysicalDeviceProperties2 *properties) {
#define FILL(TYPE, Name)                                                                                     \
  if (at->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##TYPE)                                                 \
  *(VkPhysicalDevice##Name *)at = (VkPhysicalDevice##Name)
  const json_t *sizes = get(gpu, "subgroups");
  for (VkBaseOutStructure *at = properties->pNext; at; at = at->pNext) {
    FILL(MAINTENANCE_3_PROPERTIES, Maintenance3Properties){at->sType, at->pNext,
                                                           .maxMemoryAllocationSize = UINT32_MAX};
    FILL(DRIVER_PROPERTIES, DriverProperties){at->sType, at->pNext, number(gpu, "driver")};
    FILL(SUBGROUP_PROPERTIES, SubgroupProperties){at->sType, at->pNext, item(sizes, 1),
                                                  .supportedOperations = 0xff};
    FILL(SUBGROUP_SIZE_CONTROL_PROPERTIES,
         SubgroupSizeControlProperties){at->sType,
                                        at->pNext,
                                        item(sizes, 0),
                                        item(sizes, 1),
                                        number(gpu, "most_subgroups"),
                                        number(gpu, "pins") ? VK_SHADER_STAGE_COMPUTE_BIT : 0};
    FILL(SHADER_INTEGER_DOT_PRODUCT_PROPERTIES, ShaderIntegerDotProductProperties){
        at->sType, at->pNext, .integerDotProduct4x8BitPackedSignedAccelerated = number(gpu, "signed_dots"),
        .integerDotProduct4x8BitPackedMixedSignednessAccelerated = number(gpu, "mixed_dots")};
  }
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice gpu, VkPhysicalDeviceFeatures2 *features) {
  memset(&features->features, 1, sizeof features->features);
  if (features->pNext) memset((VkBaseOutStructure *)features->pNext + 1, 1, 2 * sizeof(VkBool32));
}

static void GetPhysicalDeviceMemoryProperties2(VkPhysicalDevice gpu, VkPhysicalDeviceMemoryProperties2 *all) {
  VkMemoryHeap heap = {(uint64_t)number(gpu, "memory_kib") << 10, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT};
  all->memoryProperties = (VkPhysicalDeviceMemoryProperties){.memoryHeapCount = 1, .memoryHeaps = {heap}};
}

static void GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice gpu, uint32_t *count,
                                                   VkQueueFamilyProperties *families) {
  *count = (uint32_t)json_array_size(get(gpu, "queues"));
  for (uint32_t i = 0; i < *count; i++) {
    const json_t *family = json_array_get(get(gpu, "queues"), i);
    families[i] = (VkQueueFamilyProperties){item(family, 0), 1, item(family, 1)};
  }
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice gpu, const char *layer, uint32_t *count,
                                                   VkExtensionProperties *list) {
  *count = 0;
  list[(*count)++] = (VkExtensionProperties){VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME};
  if (number(gpu, "states_sizes"))
    list[(*count)++] = (VkExtensionProperties){VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME};
  if (json_array_size(get(gpu, "matrix")))
    list[(*count)++] = (VkExtensionProperties){VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME};
  return VK_SUCCESS;
}

static VkResult GetPhysicalDeviceCooperativeMatrixPropertiesKHR(VkPhysicalDevice gpu, uint32_t *count,
                                                                VkCooperativeMatrixPropertiesKHR *list) {
  enum { FLOAT32 = 1 };
  const json_t *shape = get(gpu, "matrix");
  *count = 1;
  *list = (VkCooperativeMatrixPropertiesKHR){.MSize = item(shape, 0),
                                             .NSize = item(shape, 1),
                                             .KSize = item(shape, 2),
                                             .CType = FLOAT32,
                                             .ResultType = FLOAT32,
                                             .scope = VK_SCOPE_SUBGROUP_KHR};
  return VK_SUCCESS;
}

static VkResult CreateInstance(const void *info, const void *allocator, VkInstance *instance) {
  *instance = (VkInstance)gpus;
  return VK_SUCCESS;
}

static VkResult CreateDevice(VkPhysicalDevice gpu, const VkDeviceCreateInfo *info, const void *allocator,
                             VkDevice *device) {
  json_object_set_new(result, "queue", json_integer(info->pQueueCreateInfos->queueFamilyIndex));
  *device = (VkDevice)gpu;
  return VK_SUCCESS;
}

static void do_nothing(void) {}

static PFN_vkVoidFunction GetDeviceProcAddr(void *parent, const char *name) {
#define OFFER(function)                                                                                      \
  if (strcmp(name, "vk" #function) == 0) return (PFN_vkVoidFunction)function
  OFFER(CreateInstance);
  OFFER(EnumeratePhysicalDevices);
  OFFER(GetPhysicalDeviceProperties);
  OFFER(GetPhysicalDeviceProperties2);
  OFFER(GetPhysicalDeviceFeatures2);
  OFFER(GetPhysicalDeviceMemoryProperties2);
  OFFER(GetPhysicalDeviceQueueFamilyProperties);
  OFFER(EnumerateDeviceExtensionProperties);
  OFFER(GetPhysicalDeviceCooperativeMatrixPropertiesKHR);
  OFFER(CreateDevice);
  OFFER(GetDeviceProcAddr);
  return do_nothing;
}

AnyFunction *__wrap_ingot_open_vulkan_loader(void) { return (AnyFunction *)GetDeviceProcAddr; }

ingot_status __wrap_ingot_vk_prepare_variant(Device *device, const ingot_model_options *options,
                                             ingot_error *error) {
  json_object_update_new(result,
                         json_pack("{ss ss si}", "device", device->adapter->info.name, "variant",
                                   device->variant->info.name, "pinned", (int)device->pinned_subgroup_size));
  return INGOT_OK;
}

static void keep_notice(void *notices, ingot_log_level level, const char *message) {
  if (level == INGOT_LOG_NOTICE) json_array_append_new(notices, json_string(message));
}
// NOLINTEND(*-identifier-naming, *-reserved-identifier, misc-unused-parameters)

int main(int argc, char **argv) {
  gpus = json_loadf(stdin, 0, NULL);
  result = json_pack("{s[]}", "notices");
  ingot_pack_options options = {sizeof options, .log = keep_notice,
                                .user = json_object_get(result, "notices")};
  ingot_pack *pack = NULL;
  ingot_model *model = NULL;
  ingot_error error;
  if (ingot_pack_open(argv[argc - 1], &options, &pack, &error) ||
      ingot_model_load(pack, NULL, &model, &error))
    json_object_set_new(result, "error", json_string(error.message));
  json_dumpf(result, stdout, 0);
  ingot_model_free(model);
  ingot_pack_close(pack);
  json_decref(result);
  json_decref(gpus);
}
