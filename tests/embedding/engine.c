#include "engine.h"

#include <pthread.h>
#include <string.h>

Engine engine;

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool has_lock;

static void lock_queue(void *lock) {
  pthread_mutex_lock(lock);
  has_lock = true;
}

static void unlock_queue(void *lock) {
  has_lock = false;
  pthread_mutex_unlock(lock);
}

enum { PIPELINE_LIMIT = 256, DISPATCH_LIMIT = 1024 };

static struct {
  VkPipeline pipelines[PIPELINE_LIMIT]; // in order of first use
  uint32_t bound, recorded;
  uint32_t milliseconds[DISPATCH_LIMIT]; // of the dispatches in the last submission
} times;

static void VKAPI_CALL CmdBindPipeline(VkCommandBuffer commands, VkPipelineBindPoint point,
                                       VkPipeline pipeline) {
  if (engine.makes_up_times) {
    times.bound = 0;
    while (times.pipelines[times.bound] && times.pipelines[times.bound] != pipeline) times.bound++;
    times.pipelines[times.bound] = pipeline;
  }
  vkCmdBindPipeline(commands, point, pipeline);
}

static void VKAPI_CALL CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  if (engine.makes_up_times) times.milliseconds[times.recorded++] = 1 + times.bound % 3;
  vkCmdDispatch(commands, x, y, z);
}

static VkResult VKAPI_CALL GetQueryPoolResults(VkDevice device, VkQueryPool pool, uint32_t first,
                                               uint32_t count, size_t size, void *data, VkDeviceSize stride,
                                               VkQueryResultFlags flags) {
  VkResult result = vkGetQueryPoolResults(device, pool, first, count, size, data, stride, flags);
  uint64_t *nanoseconds = data;
  for (uint32_t i = 1; engine.makes_up_times && i < count; i++)
    nanoseconds[i] = nanoseconds[i - 1] + UINT64_C(1000000) * times.milliseconds[i - 1];
  return result;
}

static VkResult VKAPI_CALL QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *info,
                                       VkFence fence) {
  CHECK(has_lock && queue == engine.gpu.queue);
  if (engine.is_lost) return VK_ERROR_DEVICE_LOST;
  if (engine.makes_up_times) {
    printf("submit");
    for (uint32_t i = 0; i < times.recorded; i++) printf(" %u", times.milliseconds[i]);
    printf("\n");
    times.recorded = 0;
  }
  return vkQueueSubmit(queue, count, info, fence);
}

static VkResult VKAPI_CALL QueueWaitIdle(VkQueue queue) {
  CHECK(has_lock && engine.is_lost); // it would hold up the frames
  return vkQueueWaitIdle(queue);
}

static VkResult VKAPI_CALL WaitForFences(VkDevice device, uint32_t count, const VkFence *fences, VkBool32 all,
                                         uint64_t timeout) {
  CHECK(!has_lock && !engine.is_in_frame);
  return vkWaitForFences(device, count, fences, all, timeout);
}

static VkResult VKAPI_CALL GetFenceStatus(VkDevice device, VkFence fence) {
  return engine.is_busy ? VK_NOT_READY : vkGetFenceStatus(device, fence);
}

static VkResult VKAPI_CALL EnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char *layer,
                                                              uint32_t *count, VkExtensionProperties *list) {
  VkResult result = vkEnumerateDeviceExtensionProperties(device, layer, count, list);
  if (engine.is_portability_subset)
    list[(*count)++] = (VkExtensionProperties){"VK_KHR_portability_subset", 1};
  return result;
}

static void VKAPI_CALL GetPhysicalDeviceProperties(VkPhysicalDevice device,
                                                   VkPhysicalDeviceProperties *properties) {
  vkGetPhysicalDeviceProperties(device, properties);
  if (!engine.poses_as_gpu) return;
  properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  properties->limits.timestampPeriod = 40;
}

static void VKAPI_CALL GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice device, uint32_t *count,
                                                              VkQueueFamilyProperties *families) {
  vkGetPhysicalDeviceQueueFamilyProperties(device, count, families);
  if (engine.lacks_timestamps) families->timestampValidBits = 0;
}

#define WATCH(function)                                                                                      \
  if (strcmp(name, "vk" #function) == 0) return (PFN_vkVoidFunction)(function)

static PFN_vkVoidFunction VKAPI_CALL GetDeviceProcAddr(VkDevice device, const char *name) {
  WATCH(CmdBindPipeline);
  WATCH(CmdDispatch);
  WATCH(GetQueryPoolResults);
  WATCH(QueueSubmit);
  WATCH(QueueWaitIdle);
  WATCH(WaitForFences);
  WATCH(GetFenceStatus);
  return vkGetDeviceProcAddr(device, name);
}

static PFN_vkVoidFunction VKAPI_CALL GetInstanceProcAddr(VkInstance instance, const char *name) {
  WATCH(EnumerateDeviceExtensionProperties);
  WATCH(GetPhysicalDeviceProperties);
  WATCH(GetPhysicalDeviceQueueFamilyProperties);
  WATCH(GetDeviceProcAddr);
  return vkGetInstanceProcAddr(instance, name);
}

void engine_start(uint32_t api_version) {
  static const float PRIORITY = 1;
  static const VkDeviceQueueCreateInfo QUEUE = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1,
                                                .pQueuePriorities = &PRIORITY};
  engine.gpu = (ingot_vulkan_device){
      sizeof engine.gpu,        GetInstanceProcAddr,          .api_version = api_version,
      .lock_queue = lock_queue, .unlock_queue = unlock_queue, .user = &queue_lock};
  engine.info = (VkDeviceCreateInfo){VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                                     .pQueueCreateInfos = &QUEUE};
  VkApplicationInfo about = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = api_version};
  VkInstanceCreateInfo info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &about};
  CHECK(volkInitialize() == VK_SUCCESS && vkCreateInstance(&info, NULL, &engine.gpu.instance) == VK_SUCCESS);
  volkLoadInstance(engine.gpu.instance);
  CHECK(vkEnumeratePhysicalDevices(engine.gpu.instance, &(uint32_t){1}, &engine.gpu.physical_device) >= 0);
}

void engine_create_device(void) {
  CHECK(vkCreateDevice(engine.gpu.physical_device, &engine.info, NULL, &engine.gpu.device) == VK_SUCCESS);
  volkLoadDevice(engine.gpu.device);
  vkGetDeviceQueue(engine.gpu.device, 0, 0, &engine.gpu.queue);
  engine.gpu.create_info = &engine.info;
}

void engine_draw_frame(void) {
  lock_queue(&queue_lock);
  CHECK(vkQueueSubmit(engine.gpu.queue, 0, NULL, VK_NULL_HANDLE) == VK_SUCCESS);
  CHECK(vkQueueWaitIdle(engine.gpu.queue) == VK_SUCCESS);
  unlock_queue(&queue_lock);
}

void engine_stop(void) {
  if (engine.gpu.device) engine_draw_frame(); // libingot has left it working
  if (engine.gpu.device) vkDestroyDevice(engine.gpu.device, NULL);
  vkDestroyInstance(engine.gpu.instance, NULL);
}
