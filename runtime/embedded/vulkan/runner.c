// Submits a session's recorded programs, and waits for them.
#include "runtime/embedded/vulkan/runner.h"

// Sleeping on a fence wakes tens of microseconds late, which matters only when waits are this short.
#define SPIN_SECONDS 0.004
#define LONGEST_WAIT_NANOSECONDS 50000000

static ingot_status init_runner(Runner *runner, uint32_t context, ingot_error *error) {
  const Device *device = runner->device;
  TRY(ingot_vk_check_sizes(device, context, error));
  TRY(ingot_vk_create_command_pool(device, &runner->command_pool, error));
  for (Slot *slot = runner->slots; slot < runner->slots + RUNNER_QUEUE_LIMIT; slot++) {
    TRY(ingot_vk_allocate_commands(device, runner->command_pool, &slot->writes, error));
    TRY(ingot_vk_allocate_commands(device, runner->command_pool, &slot->fetch, error));
    TRY(ingot_vk_create_fence(device, &slot->fence, error));
  }
  return ingot_vk_build_programs(runner, context, error);
}

ingot_status ingot_runner_create(Device *device, uint32_t context, Runner **runner, ingot_error *error) {
  double start = ingot_seconds();
  *runner = ingot_allocate(&device->pack->info.allocator, 1, sizeof **runner);
  if (!*runner) return out_of_memory(error);
  (*runner)->device = device;
  ingot_status status = init_runner(*runner, context, error);
  if (status == INGOT_OK) {
    ingot_log(device->pack, INGOT_LOG_VERBOSE, "made a session of %llu MiB in %.0f ms",
              in_mib(variant_session_cost(device->variant, context)), 1e3 * (ingot_seconds() - start));
  } else {
    ingot_runner_free(*runner);
    *runner = NULL;
  }
  return status;
}

static void destroy_runner(Runner *runner) {
  Device *device = runner->device;
  const ingot_allocator *allocator = &device->pack->info.allocator;
  ingot_vk_wait_idle(device); // after a failure, fences may not cover all that was submitted
  ingot_vk_free_pacer(runner);
  for (uint32_t i = 0; i < RUNNER_QUEUE_LIMIT; i++)
    device->vk->DestroyFence(device->handle, runner->slots[i].fence, NULL);
  device->vk->DestroyCommandPool(device->handle, runner->command_pool, NULL);
  device->vk->DestroyDescriptorPool(device->handle, runner->descriptor_pool, NULL);
  for (uint32_t i = 0; runner->buffers && i < device->variant->buffer_count; i++)
    ingot_vk_destroy_buffer(device, &runner->buffers[i]);
  ingot_vk_destroy_buffer(device, &runner->logits);
  ingot_release(allocator, runner->first_part);
  ingot_release(allocator, (void *)runner->parts);
  ingot_release(allocator, (void *)runner->sets);
  ingot_release(allocator, runner->buffers);
}

void ingot_runner_free(Runner *runner) {
  destroy_runner(runner);
  ingot_release(&runner->device->pack->info.allocator, runner);
}

static Slot *next_slot(Runner *runner) {
  return &runner->slots[(runner->oldest + runner->queued) % RUNNER_QUEUE_LIMIT];
}

// Returns NULL if recording has failed; the next run reports that.
static VkCommandBuffer continue_writes(Runner *runner) {
  VkCommandBuffer commands = next_slot(runner)->writes;
  bool is_first = !runner->is_writing;
  if (is_first)
    runner->write_result =
        ingot_vk_begin(runner->device, commands, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
  runner->is_writing = true;
  if (runner->write_result != VK_SUCCESS) return NULL;
  if (is_first || runner->has_zeroed)
    ingot_vk_barrier(runner->device, commands, STAGE_COMPUTE | STAGE_TRANSFER, STAGE_TRANSFER);
  runner->has_zeroed = false;
  return commands;
}

void ingot_runner_write(Runner *runner, const PackField *field, const void *data, size_t size) {
  enum { UPDATE_LIMIT = 65536 };
  VkCommandBuffer commands = continue_writes(runner);
  for (size_t done = 0; commands && done < size; done += UPDATE_LIMIT)
    runner->device->vk->CmdUpdateBuffer(commands, runner->buffers[field->buffer].handle, field->offset + done,
                                        LESSER(size - done, UPDATE_LIMIT), (const char *)data + done);
}

void ingot_runner_zero(Runner *runner, uint32_t buffer, uint64_t offset, uint64_t size) {
  VkCommandBuffer commands = continue_writes(runner);
  if (commands) runner->device->vk->CmdFillBuffer(commands, runner->buffers[buffer].handle, offset, size, 0);
  runner->has_zeroed = true;
}

// The barrier here also covers the upload of the weights, since a session's first run always has writes.
static VkResult end_writes(Runner *runner, Slot *slot) {
  slot->has_writes = runner->is_writing;
  if (!runner->is_writing) return VK_SUCCESS;
  runner->is_writing = false;
  if (runner->write_result != VK_SUCCESS) return runner->write_result;
  ingot_vk_barrier(runner->device, slot->writes, STAGE_TRANSFER, STAGE_COMPUTE | STAGE_TRANSFER | STAGE_HOST);
  return runner->device->vk->EndCommandBuffer(slot->writes);
}

static ingot_status record_fetch(Runner *runner, size_t size, ingot_error *error) {
  const Device *device = runner->device;
  const PackField *field = &device->variant->fields[PACK_FIELD_LOGITS];
  if (!runner->logits.handle)
    TRY(ingot_vk_create_buffer(device, field->size, MEMORY_HOST, &runner->logits, error));
  VkCommandBuffer commands = next_slot(runner)->fetch;
  TRY(ingot_vk_check(ingot_vk_begin(device, commands, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT),
                     "fetch the logits", error));
  ingot_vk_barrier(device, commands, STAGE_COMPUTE | STAGE_TRANSFER, STAGE_TRANSFER);
  device->vk->CmdCopyBuffer(commands, runner->buffers[field->buffer].handle, runner->logits.handle, 1,
                            &(VkBufferCopy){field->offset, 0, size});
  ingot_vk_barrier(device, commands, STAGE_TRANSFER, STAGE_HOST | STAGE_COMPUTE);
  return ingot_vk_check(device->vk->EndCommandBuffer(commands), "fetch the logits", error);
}

// The writes go with the first part, and the fetch and the fence with the last.
static ingot_status submit(Runner *runner, const VkCommandBuffer *parts, uint32_t part_count, bool fetches,
                           ingot_error *error) {
  Slot *slot = next_slot(runner);
  slot->state = SLOT_SUBMITTED;
  VkCommandBuffer batch[3];
  uint32_t count = 0;
  VkResult result = end_writes(runner, slot);
  if (slot->has_writes) batch[count++] = slot->writes;
  for (uint32_t i = 0; result == VK_SUCCESS && i < part_count; i++) {
    bool is_last = i + 1 == part_count;
    batch[count++] = parts[i];
    if (is_last && fetches) batch[count++] = slot->fetch;
    result = ingot_vk_submit(runner->device, batch, count, is_last ? slot->fence : VK_NULL_HANDLE);
    count = 0;
  }
  runner->queued += result == VK_SUCCESS;
  return ingot_vk_check(result, "run the model", error);
}

static ingot_status hold(Runner *runner, uint32_t program, bool fetches, ingot_error *error) {
  Slot *slot = next_slot(runner);
  TRY(ingot_vk_check(end_writes(runner, slot), "run the model", error));
  slot->fetches = fetches;
  ingot_vk_hold(runner, slot, program);
  runner->queued++;
  return INGOT_OK;
}

ingot_status ingot_runner_run(Runner *runner, uint32_t program, size_t logits_size, ingot_error *error) {
  if (logits_size) TRY(record_fetch(runner, logits_size, error));
  if (runner->pacer && ingot_vk_must_hold(runner)) return hold(runner, program, logits_size, error);
  uint32_t first = runner->first_part[program];
  return submit(runner, &runner->parts[first], runner->first_part[program + 1] - first, logits_size, error);
}

VkResult ingot_vk_poll_fence(Runner *runner, VkFence fence, bool wait) {
  const Device *device = runner->device;
  if (!wait) return device->vk->GetFenceStatus(device->handle, fence);
  double start = ingot_seconds();
  VkResult result = VK_NOT_READY;
  while (runner->should_spin && result == VK_NOT_READY && ingot_seconds() - start < SPIN_SECONDS)
    result = device->vk->GetFenceStatus(device->handle, fence);
  if (result == VK_NOT_READY)
    result = device->vk->WaitForFences(device->handle, 1, &fence, VK_TRUE, LONGEST_WAIT_NANOSECONDS);
  runner->should_spin =
      device->adapter->info.type != INGOT_DEVICE_CPU && ingot_seconds() - start < SPIN_SECONDS;
  return result == VK_TIMEOUT ? VK_NOT_READY : result;
}

ingot_status ingot_runner_collect(Runner *runner, bool wait, bool *finished, ingot_error *error) {
  const Slot *slot = &runner->slots[runner->oldest];
  VkResult result = slot->state == SLOT_SUBMITTED ? ingot_vk_poll_fence(runner, slot->fence, wait)
                                                  : ingot_vk_poll_paced(runner, slot, wait);
  *finished = result == VK_SUCCESS;
  if (!*finished) return result == VK_NOT_READY ? INGOT_OK : ingot_vk_check(result, "run the model", error);
  runner->oldest = (runner->oldest + 1) % RUNNER_QUEUE_LIMIT;
  runner->queued--;
  return INGOT_OK;
}

static ingot_status finish_runs(Runner *runner, ingot_error *error) {
  bool finished;
  while (runner->queued) TRY(ingot_runner_collect(runner, true, &finished, error));
  return INGOT_OK;
}

const void *ingot_runner_report(const Runner *runner) {
  const PackField *field = &runner->device->variant->fields[PACK_FIELD_REPORT];
  return (const char *)runner->buffers[field->buffer].mapped + field->offset;
}

const float *ingot_runner_logits(const Runner *runner) { return runner->logits.mapped; }

static ingot_status run_self_tests(Runner *runner, uint32_t context, ingot_error *error) {
  const Variant *variant = runner->device->variant;
  for (uint32_t p = 0; p < variant->program_count; p++) {
    const PackProgram *program = &variant->programs[p];
    if (program->role != PACK_ROLE_SELF_TEST) continue;
    if (!runner->command_pool) TRY(init_runner(runner, context, error));
    for (uint32_t i = 0; i < variant->buffer_count; i++)
      if (runner->buffers[i].handle) ingot_runner_zero(runner, i, 0, runner->buffers[i].size);
    TRY(ingot_runner_run(runner, p, 0, error));
    TRY(finish_runs(runner, error));
    const uint8_t *got = ingot_runner_report(runner);
    const uint8_t *expected = (const uint8_t *)variant->bytes + program->expected_offset;
    for (uint32_t i = 0; i < program->expected_size; i++)
      if (got[i] != expected[i])
        return ingot_fail(error, INGOT_ERROR_DEVICE, "self-test %s failed: byte %u is 0x%02x, not 0x%02x",
                          variant->bytes + program->name, i, got[i], expected[i]);
  }
  return INGOT_OK;
}

ingot_status ingot_vk_self_test(Device *device, uint32_t context, ingot_error *error) {
  Runner runner = {.device = device, .is_self_test = true};
  ingot_status status = run_self_tests(&runner, context, error);
  destroy_runner(&runner);
  return status;
}

static ingot_status run_timed(Runner *runner, const PackProgram *program, VkQueryPool timestamps,
                              VkCommandBuffer *parts, uint64_t *ticks, ingot_error *error) {
  const Device *device = runner->device;
  uint32_t count = 0;
  for (Part part = {program, .timestamps = timestamps}; ingot_vk_next_part(runner, &part); count++) {
    TRY(ingot_vk_allocate_commands(device, runner->command_pool, &parts[count], error));
    TRY(ingot_vk_check(ingot_vk_record_part(runner, &part, parts[count]), "record a program", error));
  }
  TRY(submit(runner, parts, count, false, error));
  TRY(finish_runs(runner, error));
  VkResult result = ingot_vk_read_timestamps(device, timestamps, program->step_count + 1, ticks);
  return ingot_vk_check(result, "read the timestamps", error);
}

ingot_status ingot_runner_time(Runner *runner, uint32_t program, double *seconds, ingot_error *error) {
  Device *device = runner->device;
  const ingot_allocator *allocator = &device->pack->info.allocator;
  uint32_t steps = device->variant->programs[program].step_count;
  uint32_t part_count = runner->first_part[program + 1] - runner->first_part[program];
  VkQueryPool timestamps;
  TRY(ingot_vk_create_timestamps(device, steps + 1, &timestamps, error));
  VkCommandBuffer *parts = ingot_allocate(allocator, part_count, sizeof(VkCommandBuffer));
  uint64_t *ticks = ingot_allocate(allocator, steps + 1, sizeof *ticks);
  ingot_status status =
      parts && ticks ? run_timed(runner, &device->variant->programs[program], timestamps, parts, ticks, error)
                     : out_of_memory(error);
  for (uint32_t i = 0; status == INGOT_OK && i < steps; i++)
    seconds[i] = ingot_vk_seconds_between(device, ticks[i], ticks[i + 1]);
  ingot_vk_wait_idle(device);
  if (parts) device->vk->FreeCommandBuffers(device->handle, runner->command_pool, part_count, parts);
  device->vk->DestroyQueryPool(device->handle, timestamps, NULL);
  ingot_release(allocator, ticks);
  ingot_release(allocator, (void *)parts);
  return status;
}
