#include "tests/fakes/fallible_vulkan.h"

#include "runtime/embedded/os/os.h"
#include "runtime/embedded/vulkan/api.h"

#include <stdlib.h>

// NOLINTBEGIN(*-identifier-naming, *-reserved-identifier, bugprone-macro-parentheses): Vulkan's and ld's
// names

enum { MOST_PIPELINES = 256 };

Faults faults;

static PFN_vkGetInstanceProcAddr find_real;
static VulkanFunctions real;
static char garbage; // a failed call may leave anything in its result

static struct {
  VkInstance instance;
  VkDevice device;
  VkDescriptorSetLayout set_layout;
  VkPipelineLayout pipeline_layout;
  struct {
    uint64_t code;
    VkPipeline handle;
  } pipelines[MOST_PIPELINES];
  size_t pipeline_count;
  Lock lock;
} kept = {.lock = LOCK_INITIALIZER};

static _Thread_local uint64_t last_code;

static VkResult fault(const char *name, bool can_lose_device) {
  if (faults.loses_device && !can_lose_device) return VK_SUCCESS;
  int call = ++faults.calls;
  if (call == faults.failing_call) faults.failed = name;
  if (!faults.loses_device) return call == faults.failing_call ? VK_ERROR_OUT_OF_HOST_MEMORY : VK_SUCCESS;
  return faults.failing_call && call >= faults.failing_call ? VK_ERROR_DEVICE_LOST : VK_SUCCESS;
}

#define MAY_FAIL(name, parameters, ...)                                                                      \
  static VkResult name parameters {                                                                          \
    VkResult result = fault(#name, false);                                                                   \
    return result ? result : real.name(__VA_ARGS__);                                                         \
  }

// A lost device does no more work, so the real one must finish its own first.
static VkResult lose_or_fail(const char *name) {
  VkResult result = fault(name, true);
  if (result == VK_ERROR_DEVICE_LOST)
    ((PFN_vkDeviceWaitIdle)real.GetDeviceProcAddr(kept.device, "vkDeviceWaitIdle"))(kept.device);
  return result;
}

#define MAY_LOSE(name, parameters, ...)                                                                      \
  static VkResult name parameters {                                                                          \
    VkResult result = lose_or_fail(#name);                                                                   \
    return result ? result : real.name(__VA_ARGS__);                                                         \
  }

MAY_FAIL(EnumeratePhysicalDevices, (VkInstance a, uint32_t *b, VkPhysicalDevice *c), a, b, c)
MAY_FAIL(EnumerateDeviceExtensionProperties, (VkPhysicalDevice a, const char *b, uint32_t *c, void *d), a, b,
         c, d)
MAY_FAIL(ResetFences, (VkDevice a, uint32_t b, const VkFence *c), a, b, c)
MAY_FAIL(BindBufferMemory, (VkDevice a, VkBuffer b, VkDeviceMemory c, VkDeviceSize d), a, b, c, d)
MAY_FAIL(MapMemory, (VkDevice a, VkDeviceMemory b, uint64_t c, uint64_t d, VkFlags e, void **f), a, b, c, d,
         e, f)
MAY_FAIL(AllocateDescriptorSets, (VkDevice a, const void *b, VkDescriptorSet *c), a, b, c)
MAY_FAIL(AllocateCommandBuffers, (VkDevice a, const void *b, VkCommandBuffer *c), a, b, c)
MAY_FAIL(BeginCommandBuffer, (VkCommandBuffer a, const void *b), a, b)
MAY_LOSE(QueueSubmit, (VkQueue a, uint32_t b, const void *c, VkFence d), a, b, c, d)
MAY_LOSE(QueueWaitIdle, (VkQueue a), a)
MAY_LOSE(GetFenceStatus, (VkDevice a, VkFence b), a, b)
MAY_LOSE(WaitForFences, (VkDevice a, uint32_t b, const VkFence *c, VkBool32 d, uint64_t e), a, b, c, d, e)
MAY_LOSE(GetQueryPoolResults,
         (VkDevice a, VkQueryPool b, uint32_t c, uint32_t d, size_t e, void *f, uint64_t g, VkFlags h), a, b,
         c, d, e, f, g, h)

static VkResult EndCommandBuffer(VkCommandBuffer commands) {
  VkResult result = real.EndCommandBuffer(commands);
  return result ? result : fault(__func__, false);
}

static VkResult count_created(VkResult result, void *handle) {
  faults.live_objects += result == VK_SUCCESS;
  if (result != VK_SUCCESS) *(void **)handle = &garbage;
  return result;
}

static void count_destroyed(const void *handle) {
  if (handle == &garbage) abort();
  faults.live_objects -= handle != NULL;
}

#define OBJECT(Type, create, destroy)                                                                        \
  static VkResult create(VkDevice device, const void *info, const void *allocator, Type *handle) {           \
    VkResult result = fault(#create, false);                                                                 \
    return count_created(result ? result : real.create(device, info, allocator, handle), handle);            \
  }                                                                                                          \
  static void destroy(VkDevice device, Type handle, const void *allocator) {                                 \
    count_destroyed(handle);                                                                                 \
    real.destroy(device, handle, allocator);                                                                 \
  }

OBJECT(VkFence, CreateFence, DestroyFence)
OBJECT(VkBuffer, CreateBuffer, DestroyBuffer)
OBJECT(VkDeviceMemory, AllocateMemory, FreeMemory)
OBJECT(VkDescriptorPool, CreateDescriptorPool, DestroyDescriptorPool)
OBJECT(VkQueryPool, CreateQueryPool, DestroyQueryPool)
OBJECT(VkCommandPool, CreateCommandPool, DestroyCommandPool)

#define KEPT(Type, create, member)                                                                           \
  static VkResult create(void *parent, const void *info, const void *allocator, Type *handle) {              \
    VkResult result = fault(#create, false);                                                                 \
    if (!result && !kept.member) result = real.create(parent, info, allocator, &kept.member);                \
    *handle = kept.member;                                                                                   \
    return count_created(result, handle);                                                                    \
  }

KEPT(VkDevice, CreateDevice, device)
KEPT(VkDescriptorSetLayout, CreateDescriptorSetLayout, set_layout)
KEPT(VkPipelineLayout, CreatePipelineLayout, pipeline_layout)

static void keep_root(void *handle, const void *allocator) { (void)allocator, count_destroyed(handle); }

static void keep(VkDevice device, void *handle, const void *allocator) {
  (void)device, keep_root(handle, allocator);
}

static VkResult CreateInstance(const VkInstanceCreateInfo *info, const void *allocator, VkInstance *handle) {
  VkResult result = fault(__func__, false);
  if (!result && !kept.instance) {
    result = ((PFN_vkCreateInstance)find_real(NULL, "vkCreateInstance"))(info, allocator, &kept.instance);
    if (!result) ingot_vk_load_instance_functions(find_real, kept.instance, &real);
  }
  *handle = kept.instance;
  return count_created(result, handle);
}

static VkResult CreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                                   const void *allocator, VkShaderModule *handle) {
  last_code = ingot_checksum(info->pCode, info->codeSize);
  VkResult result = fault(__func__, false);
  return count_created(result ? result : real.CreateShaderModule(device, info, allocator, handle), handle);
}

static void DestroyShaderModule(VkDevice device, VkShaderModule handle, const void *allocator) {
  count_destroyed(handle);
  real.DestroyShaderModule(device, handle, allocator);
}

static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                       const void *info, const void *allocator, VkPipeline *handle) {
  VkResult result = fault(__func__, false);
  if (result) return result;
  lock_acquire(&kept.lock);
  size_t index = 0;
  while (index < kept.pipeline_count && kept.pipelines[index].code != last_code) index++;
  if (index == kept.pipeline_count) {
    kept.pipelines[kept.pipeline_count++].code = last_code;
    result =
        real.CreateComputePipelines(device, cache, count, info, allocator, &kept.pipelines[index].handle);
  }
  *handle = kept.pipelines[index].handle;
  lock_release(&kept.lock);
  return count_created(result, handle);
}

static PFN_vkVoidFunction find(void *parent, const char *name);

static PFN_vkVoidFunction find_own(const char *name) {
#define REPLACE(function, by)                                                                                \
  if (strcmp(name, "vk" #function) == 0) return (PFN_vkVoidFunction)by;
#define OFFER(function) REPLACE(function, function)
  // clang-format off
  OFFER(EnumeratePhysicalDevices) OFFER(EnumerateDeviceExtensionProperties) OFFER(ResetFences)
  OFFER(BindBufferMemory) OFFER(MapMemory) OFFER(AllocateDescriptorSets) OFFER(AllocateCommandBuffers)
  OFFER(BeginCommandBuffer) OFFER(EndCommandBuffer) OFFER(QueueSubmit) OFFER(QueueWaitIdle)
  OFFER(GetFenceStatus) OFFER(WaitForFences) OFFER(GetQueryPoolResults)
  OFFER(CreateFence) OFFER(DestroyFence) OFFER(CreateBuffer) OFFER(DestroyBuffer)
  OFFER(AllocateMemory) OFFER(FreeMemory) OFFER(CreateDescriptorPool) OFFER(DestroyDescriptorPool)
  OFFER(CreateQueryPool) OFFER(DestroyQueryPool) OFFER(CreateCommandPool) OFFER(DestroyCommandPool)
  OFFER(CreateShaderModule) OFFER(DestroyShaderModule)
  OFFER(CreateInstance) REPLACE(DestroyInstance, keep_root)
  OFFER(CreateDevice) REPLACE(DestroyDevice, keep_root) REPLACE(GetDeviceProcAddr, find)
  OFFER(CreateDescriptorSetLayout) REPLACE(DestroyDescriptorSetLayout, keep)
  OFFER(CreatePipelineLayout) REPLACE(DestroyPipelineLayout, keep)
  OFFER(CreateComputePipelines) REPLACE(DestroyPipeline, keep)
  return NULL;
  // clang-format on
}

static PFN_vkVoidFunction find(void *parent, const char *name) {
  bool is_device = parent && parent == kept.device;
  if (is_device && !real.DestroyDevice) ingot_vk_load_device_functions(kept.device, &real);
  PFN_vkVoidFunction own = find_own(name);
  if (own) return own;
  return is_device ? real.GetDeviceProcAddr(parent, name) : find_real(parent, name);
}

AnyFunction *__real_ingot_open_vulkan_loader(void);

AnyFunction *__wrap_ingot_open_vulkan_loader(void) {
  find_real = (PFN_vkGetInstanceProcAddr)__real_ingot_open_vulkan_loader();
  return find_real ? (AnyFunction *)find : NULL;
}

// NOLINTEND(*-identifier-naming, *-reserved-identifier, bugprone-macro-parentheses)

void fallible_vulkan_finish(void) {
  if (!kept.device) return;
  for (size_t i = 0; i < kept.pipeline_count; i++)
    real.DestroyPipeline(kept.device, kept.pipelines[i].handle, NULL);
  real.DestroyPipelineLayout(kept.device, kept.pipeline_layout, NULL);
  real.DestroyDescriptorSetLayout(kept.device, kept.set_layout, NULL);
  real.DestroyDevice(kept.device, NULL);
  real.DestroyInstance(kept.instance, NULL);
}
