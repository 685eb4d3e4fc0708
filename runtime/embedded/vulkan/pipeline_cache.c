// A pipeline cache that the app keeps between loads. Drivers trust such data, so it goes behind a header that
// ties it to one variant and one driver, and that shows any damage.
#include "runtime/embedded/vulkan/gpu.h"

typedef struct {
  uint64_t key, checksum;
} Header;

static uint64_t key_of(const Device *device) {
  const VkPhysicalDeviceProperties *properties = &device->adapter->properties;
  uint64_t parts[] = {ingot_checksum(device->variant->bytes, device->variant->byte_count),
                      ingot_checksum(properties->pipelineCacheUUID, VK_UUID_SIZE),
                      properties->vendorID,
                      properties->deviceID,
                      properties->driverVersion,
                      sizeof(void *)};
  return ingot_checksum(parts, sizeof parts);
}

// The size of the driver's data behind the header, or 0 if it is not to be used.
static size_t usable_size(const char *bytes, size_t size, uint64_t key) {
  Header header;
  if (!bytes || size <= sizeof header) return 0;
  memcpy(&header, bytes, sizeof header);
  size -= sizeof header;
  return header.key == key && header.checksum == ingot_checksum(bytes + sizeof header, size) ? size : 0;
}

PipelineCache ingot_vk_open_pipeline_cache(const Device *device, const ingot_model_options *options) {
  PipelineCache cache = {0};
  if (!options->pipeline_cache && !options->save_pipelines) return cache;
  const char *bytes = options->pipeline_cache;
  cache.key = key_of(device);
  cache.given_size = usable_size(bytes, options->pipeline_cache_size, cache.key);
  if (cache.given_size)
    ingot_log(device->pack, INGOT_LOG_VERBOSE, "using a pipeline cache of %llu bytes",
              (unsigned long long)cache.given_size);
  VkPipelineCacheCreateInfo info = {STYPE(PIPELINE_CACHE_CREATE_INFO), .initialDataSize = cache.given_size,
                                    .pInitialData = cache.given_size ? bytes + sizeof(Header) : NULL};
  CREATE_OBJECT(device, PipelineCache, &info, &cache.handle);
  return cache;
}

void ingot_vk_save_pipeline_cache(const Device *device, const PipelineCache *cache,
                                  const ingot_model_options *options) {
  size_t size = 0;
  if (!cache->handle || !options->save_pipelines) return;
  if (device->vk->GetPipelineCacheData(device->handle, cache->handle, &size, NULL) != VK_SUCCESS ||
      size <= cache->given_size)
    return;
  Header *header = ingot_allocate(&device->pack->info.allocator, 1, sizeof *header + size);
  if (header &&
      device->vk->GetPipelineCacheData(device->handle, cache->handle, &size, header + 1) == VK_SUCCESS) {
    *header = (Header){cache->key, ingot_checksum(header + 1, size)};
    options->save_pipelines(options->user, header, sizeof *header + size);
  }
  ingot_release(&device->pack->info.allocator, header);
}
