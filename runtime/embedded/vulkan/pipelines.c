// Compiles a variant's kernels on several threads, while the calling one goes on to test and upload.
#include "runtime/embedded/vulkan/gpu.h"

#include <stdatomic.h>

typedef struct {
  Device *device;
  uint32_t *order; // the kernels that known programs use, the self-test's first
  uint32_t count, self_test_count;
  PipelineCache cache;
  _Atomic uint32_t next;
  _Atomic VkResult failure;
  _Atomic uint32_t failed_kernel;
} Compilation;

// Each thread holds its lock for as long as it might be compiling for the self-test.
typedef struct {
  Compilation *compilation;
  Thread thread;
  Lock in_self_test;
  double finished_at;
} Compiler;

static ingot_status create_layouts(Device *device, ingot_error *error) {
  VkDescriptorSetLayoutBinding bindings[BINDING_LIMIT];
  for (uint32_t i = 0; i < device->variant->most_bindings; i++)
    bindings[i] =
        (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT};
  VkDescriptorSetLayoutCreateInfo set = {STYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO),
                                         .bindingCount = device->variant->most_bindings,
                                         .pBindings = bindings};
  VkResult result = CREATE_OBJECT(device, DescriptorSetLayout, &set, &device->set_layout);
  VkPushConstantRange parameters = {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(PushConstants)};
  VkPipelineLayoutCreateInfo layout = {STYPE(PIPELINE_LAYOUT_CREATE_INFO), .setLayoutCount = 1,
                                       .pSetLayouts = &device->set_layout, .pushConstantRangeCount = 1,
                                       .pPushConstantRanges = &parameters};
  if (result == VK_SUCCESS) result = CREATE_OBJECT(device, PipelineLayout, &layout, &device->pipeline_layout);
  return ingot_vk_check(result, "create the pipeline layout", error);
}

static VkResult create_pipeline(Device *device, VkPipelineCache cache, uint32_t index) {
  enum { SPIRV_MAGIC = 0x07230203, SPIRV_HEADER_SIZE = 20 };
  const PackKernel *kernel = &device->variant->kernels[index];
  VkShaderModuleCreateInfo code = {STYPE(SHADER_MODULE_CREATE_INFO), .codeSize = kernel->code_size,
                                   .pCode = (const uint32_t *)(device->variant->bytes + kernel->code_offset)};
  if (code.codeSize <= SPIRV_HEADER_SIZE || code.pCode[0] != SPIRV_MAGIC)
    return VK_ERROR_INITIALIZATION_FAILED;
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo pin = {
      STYPE(PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO),
      .requiredSubgroupSize = device->pinned_subgroup_size};
  VkComputePipelineCreateInfo info = {
      STYPE(COMPUTE_PIPELINE_CREATE_INFO),
      .stage = {STYPE(PIPELINE_SHADER_STAGE_CREATE_INFO), .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .pName = "main"},
      .layout = device->pipeline_layout,
  };
  if (device->pinned_subgroup_size) info.stage.pNext = &pin;
  if (device->needs_full_subgroups)
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  VkResult result = device->vk->CreateShaderModule(device->handle, &code, NULL, &info.stage.module);
  if (result != VK_SUCCESS) return result;
  result =
      device->vk->CreateComputePipelines(device->handle, cache, 1, &info, NULL, &device->pipelines[index]);
  device->vk->DestroyShaderModule(device->handle, info.stage.module, NULL);
  return result;
}

// Takes kernels from the order until those before `end` are all taken.
static void compile_until(Compilation *compilation, uint32_t end) {
  uint32_t place = compilation->next;
  while (place < end && compilation->failure == VK_SUCCESS) {
    if (!atomic_compare_exchange_weak(&compilation->next, &place, place + 1)) continue;
    VkResult result =
        create_pipeline(compilation->device, compilation->cache.handle, compilation->order[place]);
    if (result == VK_SUCCESS) continue;
    compilation->failed_kernel = compilation->order[place];
    compilation->failure = result;
  }
}

static void *run_compiler(void *argument) {
  Compiler *compiler = argument;
  lock_acquire(&compiler->in_self_test);
  compile_until(compiler->compilation, compiler->compilation->self_test_count);
  lock_release(&compiler->in_self_test);
  compile_until(compiler->compilation, compiler->compilation->count);
  compiler->finished_at = ingot_seconds();
  return NULL;
}

static void list_kernels(Compilation *compilation, bool *is_listed, bool of_self_tests) {
  const Variant *variant = compilation->device->variant;
  for (uint32_t p = 0; p < variant->program_count; p++) {
    const PackProgram *program = &variant->programs[p];
    if ((program->role == PACK_ROLE_SELF_TEST) != of_self_tests || program->role == PACK_ROLE_BATCH) continue;
    for (uint32_t i = 0; i < program->step_count; i++) {
      uint32_t kernel = variant->steps[program->first_step + i].kernel;
      if (!is_listed[kernel]) compilation->order[compilation->count++] = kernel;
      is_listed[kernel] = true;
    }
  }
}

static ingot_status check_compilation(const Compilation *compilation, ingot_error *error) {
  const Variant *variant = compilation->device->variant;
  ingot_status status = ingot_vk_check(compilation->failure, "compile it", error);
  if (status == INGOT_OK) return status;
  return ingot_fail(error, status, "kernel %s: %s",
                    variant->bytes + variant->kernels[compilation->failed_kernel].name, error->message);
}

static ingot_status test_and_upload(Compilation *compilation, Compiler *compilers, uint32_t compiler_count,
                                    const ingot_model_options *options, ingot_error *error) {
  Device *device = compilation->device;
  double start = ingot_seconds();
  compile_until(compilation, compilation->self_test_count);
  for (uint32_t i = 0; i < compiler_count; i++) {
    lock_acquire(&compilers[i].in_self_test);
    lock_release(&compilers[i].in_self_test);
  }
  TRY(check_compilation(compilation, error));
  double compiled = ingot_seconds();
  TRY(ingot_vk_self_test(device, options->context, error));
  ingot_log(device->pack, INGOT_LOG_VERBOSE, "compiled the self-test in %.0f ms and passed it in %.0f ms",
            1e3 * (compiled - start), 1e3 * (ingot_seconds() - compiled));
  return ingot_vk_upload_weights(device, options, error);
}

static ingot_status compile_and_load(Compilation *compilation, const ingot_model_options *options,
                                     ingot_error *error) {
  double start = ingot_seconds();
  Compiler compilers[THREAD_LIMIT];
  uint32_t started = 0;
  for (; started + 1 < smaller(options->threads, compilation->count); started++) {
    Compiler *compiler = &compilers[started];
    *compiler = (Compiler){compilation, .in_self_test = LOCK_INITIALIZER};
    if (!thread_start(&compiler->thread, run_compiler, compiler)) break;
  }
  ingot_status status = test_and_upload(compilation, compilers, started, options, error);
  if (status != INGOT_OK) compilation->next = compilation->count;
  bool helps = compilation->next < compilation->count;
  compile_until(compilation, compilation->count);

  double end = helps ? ingot_seconds() : start;
  for (uint32_t i = 0; i < started; i++) {
    thread_join(compilers[i].thread);
    lock_destroy(&compilers[i].in_self_test);
    end = larger(end, compilers[i].finished_at);
  }
  TRY(status);
  TRY(check_compilation(compilation, error));
  ingot_log(compilation->device->pack, INGOT_LOG_VERBOSE, "meanwhile, compiled %u kernels in %.0f ms",
            compilation->count, 1e3 * (end - start));
  return INGOT_OK;
}

ingot_status ingot_vk_prepare_variant(Device *device, const ingot_model_options *options,
                                      ingot_error *error) {
  const ingot_allocator *allocator = &device->pack->info.allocator;
  uint32_t kernel_count = device->variant->kernel_count;
  TRY(create_layouts(device, error));
  device->pipelines = ingot_allocate(allocator, kernel_count, sizeof(VkPipeline));
  device->weights = ingot_allocate(allocator, device->variant->buffer_count, sizeof *device->weights);
  Compilation compilation = {device, ingot_allocate(allocator, kernel_count, sizeof(uint32_t))};
  bool *is_listed = ingot_allocate(allocator, kernel_count, sizeof *is_listed);
  ingot_status status;
  if (device->pipelines && device->weights && compilation.order && is_listed) {
    list_kernels(&compilation, is_listed, true);
    compilation.self_test_count = compilation.count;
    list_kernels(&compilation, is_listed, false);
    compilation.cache = ingot_vk_open_pipeline_cache(device, options);
    status = compile_and_load(&compilation, options, error);
    if (status == INGOT_OK) ingot_vk_save_pipeline_cache(device, &compilation.cache, options);
    device->vk->DestroyPipelineCache(device->handle, compilation.cache.handle, NULL);
  } else {
    status = out_of_memory(error);
  }
  ingot_release(allocator, is_listed);
  ingot_release(allocator, compilation.order);
  return status;
}

ingot_status ingot_vk_prepare_batches(Device *device, ingot_error *error) {
  const Variant *variant = device->variant;
  VkResult result = VK_SUCCESS;
  lock_acquire(&device->queue_lock); // two threads may be making batches
  for (const PackProgram *program = variant->programs; program < variant->programs + variant->program_count;
       program++) {
    for (uint32_t i = 0; program->role == PACK_ROLE_BATCH && i < program->step_count && !result; i++) {
      uint32_t kernel = variant->steps[program->first_step + i].kernel;
      if (!device->pipelines[kernel]) result = create_pipeline(device, VK_NULL_HANDLE, kernel);
    }
  }
  lock_release(&device->queue_lock);
  return ingot_vk_check(result, "compile the batch kernels", error);
}
