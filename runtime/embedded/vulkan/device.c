// Chooses a device and a variant, and falls back until one pair works.
#include "runtime/embedded/vulkan/gpu.h"

#include <ctype.h>
#include <stdatomic.h>
#include <stdlib.h>

static uint32_t needed_api_version(const Variant *const *candidates, size_t count) {
  uint32_t version = VK_API_VERSION_1_1;
  for (size_t c = 0; c < count; c++)
    for (uint32_t i = 0; i < candidates[c]->requirement_count; i++)
      if (candidates[c]->understood && candidates[c]->requirements[i].kind == PACK_REQUIRE_API_VERSION)
        version = larger(version, candidates[c]->requirements[i].values[0]);
  return version;
}

static bool contains_ignoring_case(const char *text, const char *part) {
  for (; *text; text++) {
    size_t i = 0;
    while (part[i] && tolower((unsigned char)text[i]) == tolower((unsigned char)part[i])) i++;
    if (!part[i]) return true;
  }
  return false;
}

static bool is_wanted(const Instance *instance, const Adapter *adapter, const char *wanted) {
  // A GPU that fails is reported, not replaced by something a hundred times slower.
  if (!*wanted)
    return adapter->info.type != INGOT_DEVICE_CPU || instance->adapters[0]->info.type == INGOT_DEVICE_CPU;
  char *end;
  unsigned long index = strtoul(wanted, &end, 10);
  if (!*end && index < ADAPTER_LIMIT) return adapter->info.index == index; // "4090" is a name
  return contains_ignoring_case(adapter->info.name, wanted);
}

static ingot_status create_device(Device *device, const Needs *needs, ingot_error *error) {
  VkDeviceQueueCreateInfo queue = {STYPE(DEVICE_QUEUE_CREATE_INFO),
                                   .queueFamilyIndex = device->adapter->queue_family, .queueCount = 1,
                                   .pQueuePriorities = &(float){1}};
  VkDeviceCreateInfo info = {STYPE(DEVICE_CREATE_INFO), .queueCreateInfoCount = 1,
                             .pQueueCreateInfos = &queue};
  ingot_vulkan_needs *added;
  TRY(ingot_vk_enable_needs(needs, &device->pack->info.allocator, &info, &added, error));
  VkDevice handle;
  VkResult result = device->vk->CreateDevice(device->adapter->handle, &info, NULL, &handle);
  ingot_vulkan_needs_free(added);
  TRY(ingot_vk_check(result, "create the device", error));
  device->handle = handle;
  ingot_vk_load_device_functions(handle, &device->instance.vk);
  device->vk->GetDeviceQueue(handle, device->adapter->queue_family, 0, &device->queue);
  return INGOT_OK;
}

static void unload_variant(Device *device) {
  if (!device->handle) return;
  const VulkanFunctions *vk = device->vk;
  for (uint32_t i = 0; device->weights && i < device->variant->buffer_count; i++)
    ingot_vk_destroy_buffer(device, &device->weights[i]);
  for (uint32_t i = 0; device->pipelines && i < device->variant->kernel_count; i++)
    vk->DestroyPipeline(device->handle, device->pipelines[i], NULL);
  vk->DestroyPipelineLayout(device->handle, device->pipeline_layout, NULL);
  vk->DestroyDescriptorSetLayout(device->handle, device->set_layout, NULL);
  if (!device->app.device) vk->DestroyDevice(device->handle, NULL);
  ingot_release(&device->pack->info.allocator, device->weights);
  ingot_release(&device->pack->info.allocator, (void *)device->pipelines);
  device->weights = NULL;
  device->pipelines = NULL;
  device->pipeline_layout = VK_NULL_HANDLE;
  device->set_layout = VK_NULL_HANDLE;
  device->handle = VK_NULL_HANDLE;
}

// Whether another device or variant would fail in the same way.
static bool is_final(ingot_status status) {
  return status == INGOT_ERROR_IO || status == INGOT_ERROR_PACK || status == INGOT_ERROR_CANCELLED;
}

static ingot_status try_variant(Device *device, const ingot_model_options *options, ingot_error *error) {
  const char *name = device->variant->info.name;
  const char *device_name = device->adapter->info.name;
  double start = ingot_seconds();
  Needs needs = {0};
  ingot_status status = ingot_vk_meet_requirements(device, &needs, error);
  if (status == INGOT_OK) status = ingot_vk_check_limits(device, options->context, error);
  bool was_suitable = status == INGOT_OK;
  if (was_suitable)
    status = device->app.device ? ingot_vk_borrow_device(device, &needs, error)
                                : create_device(device, &needs, error);
  if (status == INGOT_OK) {
    ingot_log(device->pack, INGOT_LOG_VERBOSE, "created %s for variant %s in %.0f ms", device_name, name,
              1e3 * (ingot_seconds() - start));
    status = ingot_vk_prepare_variant(device, options, error);
  }
  if (status == INGOT_OK) return status;
  unload_variant(device);
  if (is_final(status)) return status;
  ingot_log(device->pack, was_suitable ? INGOT_LOG_NOTICE : INGOT_LOG_VERBOSE, "skipped variant %s on %s: %s",
            name, device_name, error->message);
  return ingot_fail(error, status, "%s cannot run variant %s: %s", device_name, name, error->message);
}

// After a failure, the cause is that of the last variant, which asks for the least.
static ingot_status try_variants(Device *device, const Variant *const *candidates, size_t count,
                                 const ingot_model_options *options, ingot_error *error) {
  ingot_status status = INGOT_ERROR_UNSUPPORTED;
  for (size_t c = 0; c < count && status != INGOT_OK && !is_final(status); c++) {
    if (candidates[c]->api == PACK_API_WEBGPU) continue; // its refusal would hide the real reason
    device->variant = candidates[c];
    status = try_variant(device, options, error);
  }
  return status;
}

// After a failure, the cause is that of the best device.
static ingot_status try_devices(Device *device, const Variant *const *candidates, size_t count,
                                const ingot_model_options *options, ingot_error *error) {
  const Instance *instance = &device->instance;
  const char *wanted = options->device ? options->device : "";
  ingot_status first_failure = INGOT_OK;
  ingot_error cause;
  for (uint32_t a = 0; a < instance->adapter_count; a++) {
    device->adapter = instance->adapters[a];
    const ingot_device_info *info = &device->adapter->info;
    if (!is_wanted(instance, device->adapter, wanted)) continue;
    if (first_failure)
      ingot_log(device->pack, INGOT_LOG_NOTICE, "trying %s, because %s", info->name, cause.message);
    if (info->type == INGOT_DEVICE_CPU && !*wanted && a == 0 && !options->vulkan)
      ingot_log(device->pack, INGOT_LOG_NOTICE, "no GPU found; running on the CPU with %s, which is slow",
                info->name);
    ingot_status status = try_variants(device, candidates, count, options, &cause);
    if (status == INGOT_OK) return status;
    if (!first_failure || is_final(status)) first_failure = ingot_fail(error, status, "%s", cause.message);
    if (is_final(status)) break;
  }
  return first_failure ? first_failure
                       : ingot_fail(error, INGOT_ERROR_DEVICE, "no device matches '%s'", wanted);
}

static ingot_status load(Device *device, const Variant *const *candidates, size_t count,
                         const ingot_model_options *options, ingot_error *error) {
  size_t for_browsers = 0;
  while (for_browsers < count && candidates[for_browsers]->api == PACK_API_WEBGPU) for_browsers++;
  if (for_browsers == count)
    return ingot_fail(error, INGOT_ERROR_UNSUPPORTED,
                      "variant %s runs only in a browser; compile with --target vulkan for this runtime",
                      candidates[0]->info.name);
  double start = ingot_seconds();
  if (options->vulkan)
    TRY(ingot_vk_join_app(device, options, error));
  else
    TRY(ingot_vk_open_instance(&device->instance, &device->pack->info.allocator,
                               needed_api_version(candidates, count), error));
  ingot_log(device->pack, INGOT_LOG_VERBOSE, "started Vulkan in %.0f ms", 1e3 * (ingot_seconds() - start));
  return try_devices(device, candidates, count, options, error);
}

typedef struct {
  const ingot_pack *pack;
  atomic_bool stop;
} Prefetch;

// A driver takes a few tenths of a second to start. That is time enough to get most weights off a fast disk.
static void *prefetch_weights(void *argument) {
  enum { STEP = 1 << 20 }; // systems cut longer hints short
  Prefetch *prefetch = argument;
  const PackSource *source = &prefetch->pack->source;
  const PackSection *weights = ingot_find_section(prefetch->pack, PACK_SECTION_WEIGHTS);
  uint64_t size = weights ? smaller(weights->size, ingot_physical_memory() / 4) : 0;
  for (uint64_t done = 0; done < size && !prefetch->stop; done += STEP)
    source->prefetch(source->user, source->start + weights->offset + done, STEP);
  return NULL;
}

ingot_status ingot_device_load(const ingot_pack *pack, const Variant *const *candidates, size_t count,
                               const ingot_model_options *options, DeviceChoice *choice, ingot_error *error) {
  Device *device = ingot_allocate(&pack->info.allocator, 1, sizeof *device);
  if (!device) return out_of_memory(error);
  device->pack = pack;
  device->vk = &device->instance.vk;
  lock_init(&device->queue_lock);
  ingot_model_options own = *options;
  if (own.threads == 0) own.threads = ingot_processor_count();
  own.threads = smaller(own.threads, THREAD_LIMIT);

  ingot_error reason;
  Prefetch prefetch = {pack};
  Thread thread;
  bool prefetches =
      pack->source.prefetch && own.threads > 1 && thread_start(&thread, prefetch_weights, &prefetch);
  ingot_status status = load(device, candidates, count, &own, &reason);
  prefetch.stop = true;
  if (prefetches) thread_join(thread);
  if (status == INGOT_OK) {
    *choice = (DeviceChoice){device, device->variant, &device->adapter->info};
    return INGOT_OK;
  }
  ingot_device_free(device);
  return ingot_fail(error, status, "%s", reason.message);
}

void ingot_device_free(Device *device) {
  unload_variant(device);
  ingot_vk_close_instance(&device->instance);
  lock_destroy(&device->queue_lock);
  ingot_release(&device->pack->info.allocator, device);
}
