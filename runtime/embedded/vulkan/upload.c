// Streams weights to the GPU. Each thread reads a piece into its own slot of one staging buffer, checks it
// there, and has the GPU copy it; while one waits for its copy, the others are reading.
#include "runtime/embedded/vulkan/gpu.h"

#include <stdatomic.h>

enum { UPLOADER_LIMIT = 12, STAGING_LIMIT = 64 << 20 };

typedef struct {
  Device *device;
  const ingot_model_options *options;
  const PackSection *section;
  uint64_t *checksums;
  Buffer staging;
  char *cached_slots; // pieces are checked here if the staging memory would be slow to read
  _Atomic uint64_t next_piece, bytes_done;
  atomic_bool stop;
} Upload;

typedef struct {
  Upload *upload;
  size_t slot_offset;
  Thread thread;
  VkCommandPool pool;
  VkCommandBuffer commands;
  VkFence fence;
  ingot_status status;
  ingot_error error;
} Uploader;

static bool reads_section(const PackBuffer *buffer, const PackSection *section) {
  return buffer->kind == PACK_BUFFER_WEIGHTS && buffer->section == section->tag;
}

// The part of a piece that belongs in a buffer; its size is 0 if there is none.
static VkBufferCopy overlap(const PackBuffer *buffer, const PackSection *section, uint64_t piece) {
  uint64_t piece_start = piece * section->piece_size;
  uint64_t start = larger(piece_start, buffer->section_offset);
  uint64_t end = smaller(piece_start + piece_size(section, piece), buffer->section_offset + buffer->size);
  if (!reads_section(buffer, section) || start >= end) return (VkBufferCopy){0};
  return (VkBufferCopy){start - piece_start, start - buffer->section_offset, end - start};
}

static VkResult copy_piece(Uploader *uploader, uint64_t piece) {
  const Upload *upload = uploader->upload;
  Device *device = upload->device;
  VkResult result = ingot_vk_begin(device, uploader->commands, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
  if (result != VK_SUCCESS) return result;
  for (uint32_t i = 0; i < device->variant->buffer_count; i++) {
    VkBufferCopy copy = overlap(&device->variant->buffers[i], upload->section, piece);
    copy.srcOffset += uploader->slot_offset;
    if (copy.size)
      device->vk->CmdCopyBuffer(uploader->commands, upload->staging.handle, device->weights[i].handle, 1,
                                &copy);
  }
  result = device->vk->EndCommandBuffer(uploader->commands);
  if (result == VK_SUCCESS) result = ingot_vk_submit(device, &uploader->commands, 1, uploader->fence);
  if (result != VK_SUCCESS) return result;
  return device->vk->WaitForFences(device->handle, 1, &uploader->fence, VK_TRUE, UINT64_MAX);
}

static ingot_status upload_piece(Uploader *uploader, uint64_t piece) {
  Upload *upload = uploader->upload;
  const Variant *variant = upload->device->variant;
  uint64_t wanted = 0;
  for (uint32_t i = 0; i < variant->buffer_count; i++)
    wanted += overlap(&variant->buffers[i], upload->section, piece).size;
  if (wanted == 0) return INGOT_OK;

  char *slot = (char *)upload->staging.mapped + uploader->slot_offset;
  char *checked = upload->cached_slots ? upload->cached_slots + uploader->slot_offset : slot;
  TRY(ingot_read_piece(upload->device->pack, upload->section, upload->checksums, piece, checked,
                       &uploader->error));
  if (checked != slot) memcpy(slot, checked, piece_size(upload->section, piece));
  TRY(ingot_vk_check(copy_piece(uploader, piece), "upload the weights", &uploader->error));
  upload->bytes_done += wanted;
  return INGOT_OK;
}

static ingot_status report_progress(const Upload *upload, ingot_error *error) {
  const ingot_model_options *options = upload->options;
  uint64_t total = upload->device->variant->info.weight_bytes;
  if (!options->progress || options->progress(options->user, upload->bytes_done, total)) return INGOT_OK;
  return ingot_fail(error, INGOT_ERROR_CANCELLED, "the load was cancelled");
}

static void *run_uploader(void *argument) {
  Uploader *uploader = argument;
  Upload *upload = uploader->upload;
  bool is_calling_thread = uploader->slot_offset == 0;
  while (!upload->stop) {
    uint64_t piece = upload->next_piece++;
    if (piece >= pack_piece_count(upload->section)) break;
    if (is_calling_thread) uploader->status = report_progress(upload, &uploader->error);
    if (uploader->status == INGOT_OK) uploader->status = upload_piece(uploader, piece);
    if (uploader->status != INGOT_OK) upload->stop = true;
  }
  return NULL;
}

static ingot_status run_uploaders(Upload *upload, Uploader *uploaders, uint32_t count, ingot_error *error) {
  const Device *device = upload->device;
  size_t slot_size = piece_size(upload->section, 0);
  TRY(ingot_read_checksums(device->pack, upload->section, &upload->checksums, error));
  TRY(ingot_vk_create_buffer(device, count * slot_size, MEMORY_HOST, &upload->staging, error));
  if (!ingot_vk_has_cached_host_memory(device)) {
    upload->cached_slots = ingot_allocate(&device->pack->info.allocator, count, slot_size);
    if (!upload->cached_slots) return out_of_memory(error);
  }
  for (uint32_t i = 0; i < count; i++) {
    uploaders[i].upload = upload;
    uploaders[i].slot_offset = i * slot_size;
    TRY(ingot_vk_create_command_pool(device, &uploaders[i].pool, error));
    TRY(ingot_vk_allocate_commands(device, uploaders[i].pool, &uploaders[i].commands, error));
    TRY(ingot_vk_create_fence(device, &uploaders[i].fence, error));
  }
  uint32_t started = 1;
  while (started < count && thread_start(&uploaders[started].thread, run_uploader, &uploaders[started]))
    started++;
  run_uploader(&uploaders[0]);
  for (uint32_t i = 1; i < started; i++) thread_join(uploaders[i].thread);
  for (uint32_t i = 0; i < started; i++)
    if (uploaders[i].status != INGOT_OK)
      return ingot_fail(error, uploaders[i].status, "%s", uploaders[i].error.message);
  return INGOT_OK;
}

static ingot_status upload_section(Upload *upload, const PackSection *section, ingot_error *error) {
  Device *device = upload->device;
  uint64_t most = smaller(pack_piece_count(section), STAGING_LIMIT / section->piece_size);
  uint32_t count = (uint32_t)smaller(smaller(upload->options->threads, UPLOADER_LIMIT), most);
  if (count == 0) return INGOT_OK;
  upload->section = section;
  upload->next_piece = 0;
  Uploader uploaders[UPLOADER_LIMIT] = {0};
  ingot_status status = run_uploaders(upload, uploaders, count, error);
  ingot_vk_wait_idle(device);
  for (uint32_t i = 0; i < count; i++) {
    device->vk->DestroyFence(device->handle, uploaders[i].fence, NULL);
    device->vk->DestroyCommandPool(device->handle, uploaders[i].pool, NULL);
  }
  ingot_vk_destroy_buffer(device, &upload->staging);
  ingot_release(&device->pack->info.allocator, upload->cached_slots);
  ingot_release(&device->pack->info.allocator, upload->checksums);
  upload->cached_slots = NULL;
  return status;
}

ingot_status ingot_vk_upload_weights(Device *device, const ingot_model_options *options, ingot_error *error) {
  const Variant *variant = device->variant;
  const ingot_pack *pack = device->pack;
  double start = ingot_seconds();
  for (uint32_t i = 0; i < variant->buffer_count; i++)
    if (variant->buffers[i].kind == PACK_BUFFER_WEIGHTS)
      TRY(ingot_vk_create_buffer(device, variant->buffers[i].size, MEMORY_DEVICE, &device->weights[i],
                                 error));
  double allocated = ingot_seconds();

  Upload upload = {device, options};
  for (const PackSection *section = pack->sections; section < pack->sections + pack->section_count;
       section++) {
    bool is_read = false;
    for (uint32_t i = 0; i < variant->buffer_count; i++)
      is_read |= reads_section(&variant->buffers[i], section);
    if (is_read && section == ingot_find_section(pack, section->tag))
      TRY(upload_section(&upload, section, error));
  }
  ingot_log(pack, INGOT_LOG_VERBOSE, "allocated %llu MiB of weights in %.0f ms and uploaded them in %.0f ms",
            in_mib(variant->info.weight_bytes), 1e3 * (allocated - start),
            1e3 * (ingot_seconds() - allocated));
  return report_progress(&upload, error);
}
