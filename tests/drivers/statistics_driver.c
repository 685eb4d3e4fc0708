// Loads a pack on a driver that compiles but runs nothing, and prints the variant that the runtime chose,
// with what the driver says of each kernel: statistics_driver PACK
//
// The linker sends the loader through here, and leaves out the self-test and the weights.
#include "runtime/embedded/vulkan/gpu.h"

#include <jansson.h>
#include <stdio.h>

// NOLINTBEGIN(*-identifier-naming, *-reserved-identifier, misc-unused-parameters): Vulkan's and ld's names
#pragma GCC diagnostic ignored "-Wunused-parameter"

static PFN_vkGetInstanceProcAddr find_real;
static VulkanFunctions real;
static json_t *result;

static VkResult CreateDevice(VkPhysicalDevice gpu, const VkDeviceCreateInfo *given, const void *allocator,
                             VkDevice *device) {
  const char *extensions[EXTENSION_LIMIT + 1] = {VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME};
  for (uint32_t i = 0; i < given->enabledExtensionCount; i++)
    extensions[i + 1] = given->ppEnabledExtensionNames[i];
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR feature = {
      STYPE(PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR), (void *)given->pNext, VK_TRUE};
  VkDeviceCreateInfo info = *given;
  info.pNext = &feature;
  info.enabledExtensionCount++;
  info.ppEnabledExtensionNames = extensions;
  VkResult status = real.CreateDevice(gpu, &info, allocator, device);
  if (status == VK_SUCCESS) ingot_vk_load_device_functions(*device, &real);
  return status;
}

static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                       const VkComputePipelineCreateInfo *given, const void *allocator,
                                       VkPipeline *pipeline) {
  VkComputePipelineCreateInfo info = *given;
  info.flags |= VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
  return real.CreateComputePipelines(device, cache, 1, &info, allocator, pipeline);
}

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name) {
  if (strcmp(name, "vkCreateComputePipelines") == 0) return (PFN_vkVoidFunction)CreateComputePipelines;
  return real.GetDeviceProcAddr(device, name);
}

static PFN_vkVoidFunction GetInstanceProcAddr(VkInstance instance, const char *name) {
  if (instance && !real.CreateDevice) ingot_vk_load_instance_functions(find_real, instance, &real);
  if (strcmp(name, "vkCreateDevice") == 0) return (PFN_vkVoidFunction)CreateDevice;
  if (strcmp(name, "vkGetDeviceProcAddr") == 0) return (PFN_vkVoidFunction)GetDeviceProcAddr;
  return find_real(instance, name);
}

static json_t *statistics_of(const Device *device, VkPipeline pipeline) {
  VkPipelineExecutableStatisticKHR rows[64];
  uint32_t count = COUNT_OF(rows);
  for (uint32_t i = 0; i < count; i++)
    rows[i] = (VkPipelineExecutableStatisticKHR){STYPE(PIPELINE_EXECUTABLE_STATISTIC_KHR)};
  PFN_vkGetPipelineExecutableStatisticsKHR read =
      (PFN_vkGetPipelineExecutableStatisticsKHR)real.GetDeviceProcAddr(
          device->handle, "vkGetPipelineExecutableStatisticsKHR");
  read(device->handle,
       &(VkPipelineExecutableInfoKHR){STYPE(PIPELINE_EXECUTABLE_INFO_KHR), .pipeline = pipeline}, &count,
       rows);
  json_t *statistics = json_object();
  for (uint32_t i = 0; i < count; i++)
    if (rows[i].format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR)
      json_object_set_new(statistics, rows[i].name, json_integer((json_int_t)rows[i].value.u64));
  return statistics;
}

// Each kernel is named with the first program that uses it.
static void describe_kernels(const Device *device, json_t *kernels) {
  const Variant *variant = device->variant;
  for (const PackProgram *program = variant->programs; program < variant->programs + variant->program_count;
       program++) {
    for (uint32_t i = 0; i < program->step_count; i++) {
      uint32_t kernel = variant->steps[program->first_step + i].kernel;
      char key[16];
      (void)snprintf(key, sizeof key, "%u", kernel);
      if (!device->pipelines[kernel] || json_object_get(kernels, key)) continue;
      json_object_set_new(kernels, key,
                          json_pack("{ss ss so}", "program", variant->bytes + program->name, "name",
                                    variant->bytes + variant->kernels[kernel].name, "statistics",
                                    statistics_of(device, device->pipelines[kernel])));
    }
  }
}

__typeof__(ingot_open_vulkan_loader) __real_ingot_open_vulkan_loader;
__typeof__(ingot_vk_prepare_variant) __real_ingot_vk_prepare_variant;

AnyFunction *__wrap_ingot_open_vulkan_loader(void) {
  find_real = (PFN_vkGetInstanceProcAddr)__real_ingot_open_vulkan_loader();
  return (AnyFunction *)GetInstanceProcAddr;
}

ingot_status __wrap_ingot_vk_self_test(Device *device, uint32_t context, ingot_error *error) {
  return INGOT_OK;
}

ingot_status __wrap_ingot_vk_upload_weights(Device *device, const ingot_model_options *options,
                                            ingot_error *error) {
  return INGOT_OK;
}

ingot_status __wrap_ingot_vk_prepare_variant(Device *device, const ingot_model_options *options,
                                             ingot_error *error) {
  TRY(__real_ingot_vk_prepare_variant(device, options, error));
  result = json_pack("{ss s{}}", "variant", device->variant->info.name, "kernels");
  describe_kernels(device, json_object_get(result, "kernels"));
  return INGOT_OK;
}

static void show_notice(void *user, ingot_log_level level, const char *message) {
  if (level == INGOT_LOG_NOTICE) (void)fprintf(stderr, "%s\n", message);
}
// NOLINTEND(*-identifier-naming, *-reserved-identifier, misc-unused-parameters)

int main(int argc, char **argv) {
  ingot_pack_options options = {sizeof options, .log = show_notice};
  ingot_pack *pack = NULL;
  ingot_model *model = NULL;
  ingot_error error;
  bool failed = ingot_pack_open(argv[argc - 1], &options, &pack, &error) ||
                ingot_model_load(pack, NULL, &model, &error);
  if (failed) (void)fprintf(stderr, "%s\n", error.message);
  if (!failed) json_dumpf(result, stdout, 0);
  json_decref(result);
  ingot_model_free(model);
  ingot_pack_close(pack);
  return failed;
}
