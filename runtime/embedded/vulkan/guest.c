// Works on an app's device, in place of one of the library's own.
#include "runtime/embedded/vulkan/gpu.h"

static ingot_status open_app_instance(Device *device, const ingot_vulkan_device *given, ingot_error *error) {
  ingot_vulkan_device *app = &device->app;
  TRY(ingot_adopt(app, sizeof *app, given, error));
  if (!app->get_instance_proc_addr || !app->instance || !app->physical_device)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT,
                      "the app's device lacks get_instance_proc_addr, instance or physical_device");
  if (app->api_version < VK_API_VERSION_1_1)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "the app's api_version must be Vulkan 1.1 or later");
  TRY(ingot_vk_borrow_instance(&device->instance, &device->pack->info.allocator, app, error));
  device->adapter = device->instance.adapters[0];
  return INGOT_OK;
}

ingot_status ingot_vk_join_app(Device *device, const ingot_model_options *options, ingot_error *error) {
  const ingot_vulkan_device *app = &device->app;
  if (options->device && *options->device)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "give the option `device` or `vulkan`, not both");
  TRY(open_app_instance(device, options->vulkan, error));
  if (!app->device || !app->queue)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "the app's device lacks device or queue");
  if (!app->lock_queue != !app->unlock_queue)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "give both lock_queue and unlock_queue, or neither");
  if (!ingot_vk_use_queue_family(&device->instance, device->instance.adapters[0], app->queue_family))
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "queue family %u does not support compute",
                      app->queue_family);
  return INGOT_OK;
}

ingot_status ingot_vk_borrow_device(Device *device, const Needs *needs, ingot_error *error) {
  const ingot_vulkan_device *app = &device->app;
  const char *unmet =
      ingot_vk_find_unmet_need(needs, app->create_info ? app->create_info : &(VkDeviceCreateInfo){0});
  if (unmet)
    return ingot_fail(error, INGOT_ERROR_DEVICE,
                      "it needs %s, which the app has not enabled; see ingot_vulkan_add_needs", unmet);
  device->handle = app->device;
  device->queue = app->queue;
  ingot_vk_load_device_functions(app->device, &device->instance.vk);
  return INGOT_OK;
}

// Those of every variant that suits the device, since the best can still fail to load.
static ingot_status gather_needs(Device *device, Needs *needs, ingot_error *error) {
  const ingot_pack *pack = device->pack;
  ingot_error reason = {"it has no variants"};
  bool has_suitable = false;
  for (uint32_t i = 0; i < pack->variant_count; i++) {
    device->variant = &pack->variants[i];
    Needs more = *needs;
    ingot_status status = ingot_vk_meet_requirements(device, &more, &reason);
    if (status == INGOT_ERROR_MEMORY) return out_of_memory(error);
    if (status != INGOT_OK) continue;
    *needs = more;
    has_suitable = true;
  }
  if (has_suitable) return INGOT_OK;
  return ingot_fail(error, INGOT_ERROR_DEVICE, "%s cannot run the pack: %s", device->adapter->info.name,
                    reason.message);
}

ingot_status ingot_vulkan_add_needs(const ingot_pack *pack, const ingot_vulkan_device *device,
                                    VkDeviceCreateInfo *create_info, ingot_vulkan_needs **needs,
                                    ingot_error *error) {
  if (needs) *needs = NULL;
  if (!pack || !device || !create_info || !needs)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "an argument is NULL");
  Device probe = {.pack = pack, .vk = &probe.instance.vk};
  Needs gathered = {0};
  ingot_status status = open_app_instance(&probe, device, error);
  if (status == INGOT_OK) status = gather_needs(&probe, &gathered, error);
  if (status == INGOT_OK)
    status = ingot_vk_enable_needs(&gathered, &pack->info.allocator, create_info, needs, error);
  ingot_vk_close_instance(&probe.instance);
  return status;
}
