#include "runtime/embedded/vulkan/adapter.h"

#include "runtime/embedded/os/os.h"

#include <stdio.h>

bool ingot_vk_has_extension(const Adapter *adapter, const char *name) {
  for (uint32_t i = 0; i < adapter->extension_count; i++)
    if (strcmp(adapter->extensions[i].extensionName, name) == 0) return true;
  return false;
}

void ingot_vk_query_properties(const Instance *instance, const Adapter *adapter, void *structure) {
  VkPhysicalDeviceProperties2 properties = {STYPE(PHYSICAL_DEVICE_PROPERTIES_2), .pNext = structure};
  instance->vk.GetPhysicalDeviceProperties2(adapter->handle, &properties);
}

enum { FAMILY_LIMIT = 16 };

bool ingot_vk_use_queue_family(const Instance *instance, Adapter *adapter, uint32_t family) {
  VkQueueFamilyProperties families[FAMILY_LIMIT];
  uint32_t count = FAMILY_LIMIT;
  instance->vk.GetPhysicalDeviceQueueFamilyProperties(adapter->handle, &count, families);
  if (family >= count || !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT)) return false;
  adapter->queue_family = family;
  adapter->timestamp_bits = families[family].timestampValidBits;
  return true;
}

// Timestamps come first. Then comes a family without graphics, so that the desktop does not wait behind it.
static bool find_compute_queue(const Instance *instance, Adapter *adapter) {
  VkQueueFamilyProperties families[FAMILY_LIMIT];
  uint32_t count = FAMILY_LIMIT, best = 0, best_rank = 0;
  instance->vk.GetPhysicalDeviceQueueFamilyProperties(adapter->handle, &count, families);
  for (uint32_t i = 0; i < count; i++) {
    VkQueueFlags flags = families[i].queueFlags;
    uint32_t rank = 1 + 2 * (families[i].timestampValidBits > 0) + !(flags & VK_QUEUE_GRAPHICS_BIT);
    if (!(flags & VK_QUEUE_COMPUTE_BIT) || rank <= best_rank) continue;
    best = i;
    best_rank = rank;
  }
  return ingot_vk_use_queue_family(instance, adapter, best);
}

static ingot_status list_extensions(const Instance *instance, Adapter *adapter, ingot_error *error) {
  enum { ROOM = 512 }; // asking for the count first would double a slow call
  adapter->extensions = ingot_allocate(&instance->allocator, ROOM, sizeof *adapter->extensions);
  if (!adapter->extensions) return out_of_memory(error);
  adapter->extension_count = ROOM;
  VkResult result = instance->vk.EnumerateDeviceExtensionProperties(
      adapter->handle, NULL, &adapter->extension_count, adapter->extensions);
  return result == VK_INCOMPLETE ? INGOT_OK : ingot_vk_check(result, "list a device's extensions", error);
}

static void measure_memory(const Instance *instance, Adapter *adapter) {
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {STYPE(PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT)};
  bool has_budget = ingot_vk_has_extension(adapter, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  VkPhysicalDeviceMemoryProperties2 memory = {STYPE(PHYSICAL_DEVICE_MEMORY_PROPERTIES_2),
                                              .pNext = has_budget ? &budget : NULL};
  instance->vk.GetPhysicalDeviceMemoryProperties2(adapter->handle, &memory);
  adapter->memory = memory.memoryProperties;

  // An integrated GPU calls only a small part of the memory that it can use local.
  bool is_discrete = adapter->info.type == INGOT_DEVICE_DISCRETE;
  for (uint32_t i = 0; i < adapter->memory.memoryHeapCount; i++) {
    const VkMemoryHeap *heap = &adapter->memory.memoryHeaps[i];
    if (is_discrete && !(heap->flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)) continue;
    uint64_t allowed = has_budget ? budget.heapBudget[i] : heap->size;
    adapter->info.memory_bytes += heap->size;
    adapter->free_bytes += allowed - smaller(allowed, budget.heapUsage[i]);
  }
  // Software drivers state a nominal heap.
  if (adapter->info.type == INGOT_DEVICE_CPU)
    adapter->info.memory_bytes = adapter->free_bytes = larger(adapter->free_bytes, ingot_physical_memory());
}

static void describe(const Instance *instance, Adapter *adapter) {
  VkPhysicalDeviceDriverProperties driver = {STYPE(PHYSICAL_DEVICE_DRIVER_PROPERTIES)};
  VkPhysicalDeviceSubgroupProperties subgroup = {STYPE(PHYSICAL_DEVICE_SUBGROUP_PROPERTIES)};
  VkPhysicalDeviceMaintenance3Properties limits = {STYPE(PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES),
                                                   .pNext = &subgroup};
  if (adapter->api_version >= VK_API_VERSION_1_2 ||
      ingot_vk_has_extension(adapter, VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME))
    subgroup.pNext = &driver;
  ingot_vk_query_properties(instance, adapter, &limits);
  adapter->driver_id = driver.driverID;
  adapter->largest_allocation = limits.maxMemoryAllocationSize;

  uint32_t version = adapter->properties.apiVersion;
  (void)snprintf(adapter->api, sizeof adapter->api, "Vulkan %u.%u", VK_API_VERSION_MAJOR(version),
                 VK_API_VERSION_MINOR(version));
  (void)snprintf(adapter->driver, sizeof adapter->driver, "%s %s", driver.driverName, driver.driverInfo);
  VkPhysicalDeviceType type = adapter->properties.deviceType;
  adapter->info = (ingot_device_info){
      .size = sizeof adapter->info,
      .name = adapter->properties.deviceName,
      .driver = adapter->driver,
      .api = adapter->api,
      .type = type <= VK_PHYSICAL_DEVICE_TYPE_CPU ? (ingot_device_type)type : INGOT_DEVICE_OTHER,
      .subgroup_size = subgroup.subgroupSize,
  };
  measure_memory(instance, adapter);
}

static bool is_better(const Adapter *one, const Adapter *other) {
  static const uint8_t RANKS[] = {[INGOT_DEVICE_DISCRETE] = 4,
                                  [INGOT_DEVICE_INTEGRATED] = 3,
                                  [INGOT_DEVICE_VIRTUAL] = 2,
                                  [INGOT_DEVICE_OTHER] = 1,
                                  [INGOT_DEVICE_CPU] = 0};
  int lead = RANKS[one->info.type] - RANKS[other->info.type];
  return lead ? lead > 0 : one->info.memory_bytes > other->info.memory_bytes;
}

static ingot_status add_adapter(Instance *instance, VkPhysicalDevice handle, uint32_t api_version,
                                ingot_error *error) {
  Adapter *adapter = ingot_allocate(&instance->allocator, 1, sizeof *adapter);
  if (!adapter) return out_of_memory(error);
  adapter->handle = handle;
  instance->vk.GetPhysicalDeviceProperties(handle, &adapter->properties);
  adapter->api_version = smaller(api_version, adapter->properties.apiVersion);
  if (adapter->api_version < VK_API_VERSION_1_1 || !find_compute_queue(instance, adapter)) {
    ingot_release(&instance->allocator, adapter);
    return INGOT_OK;
  }
  uint32_t place = instance->adapter_count++;
  instance->adapters[place] = adapter;
  TRY(list_extensions(instance, adapter, error));
  describe(instance, adapter);
  for (; place && is_better(adapter, instance->adapters[place - 1]); place--)
    instance->adapters[place] = instance->adapters[place - 1];
  instance->adapters[place] = adapter;
  return INGOT_OK;
}

ingot_status ingot_vk_open_instance(Instance *instance, const ingot_allocator *allocator,
                                    uint32_t api_version, ingot_error *error) {
  *instance = (Instance){.allocator = *allocator};
  TRY(ingot_vk_create_instance(api_version, &instance->handle, &instance->vk, error));
  VkPhysicalDevice handles[ADAPTER_LIMIT];
  uint32_t count = ADAPTER_LIMIT;
  VkResult result = instance->vk.EnumeratePhysicalDevices(instance->handle, &count, handles);
  if (result == VK_ERROR_INITIALIZATION_FAILED) // how some loaders say that no driver found a device
    count = 0;
  else if (result != VK_INCOMPLETE)
    TRY(ingot_vk_check(result, "list the devices", error));
  for (uint32_t i = 0; i < count; i++) TRY(add_adapter(instance, handles[i], api_version, error));
  for (uint32_t i = 0; i < instance->adapter_count; i++) instance->adapters[i]->info.index = i;
  if (instance->adapter_count) return INGOT_OK;
  return ingot_fail(error, INGOT_ERROR_DEVICE,
                    "there is no Vulkan 1.1 device; install your GPU's driver, or Mesa's lavapipe");
}

ingot_status ingot_vk_borrow_instance(Instance *instance, const ingot_allocator *allocator,
                                      const ingot_vulkan_device *app, ingot_error *error) {
  *instance = (Instance){.allocator = *allocator};
  ingot_vk_load_instance_functions(app->get_instance_proc_addr, app->instance, &instance->vk);
  TRY(add_adapter(instance, app->physical_device, app->api_version, error));
  if (instance->adapter_count) return INGOT_OK;
  return ingot_fail(error, INGOT_ERROR_DEVICE, "the app's device lacks Vulkan 1.1 or a compute queue");
}

void ingot_vk_close_instance(Instance *instance) {
  for (uint32_t i = 0; i < instance->adapter_count; i++) {
    ingot_release(&instance->allocator, instance->adapters[i]->extensions);
    ingot_release(&instance->allocator, instance->adapters[i]);
  }
  if (instance->handle) instance->vk.DestroyInstance(instance->handle, NULL);
}

ingot_status ingot_list_devices(void (*visit)(void *user, const ingot_device_info *device), void *user,
                                ingot_error *error) {
  if (!visit) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "an argument is NULL");
  Instance instance;
  ingot_status status = ingot_vk_open_instance(&instance, &(ingot_allocator){0}, VK_API_VERSION_1_2, error);
  for (uint32_t i = 0; status == INGOT_OK && i < instance.adapter_count; i++)
    visit(user, &instance.adapters[i]->info);
  ingot_vk_close_instance(&instance);
  return status;
}
