// The runtime's device interface on wgpu-native, to measure WebGPU variants where no browser reaches a GPU.
// It makes the same calls as the browser's runtime, with all of wgpu's validation and bounds checks on.
#pragma once

#include "runtime/embedded/core/device.h"
#include "runtime/embedded/os/os.h"

#include <wgpu.h>

typedef struct {
  WGPUBindGroupLayout layout;
  WGPUComputePipeline pipeline;
} Pipeline;

struct Device {
  const ingot_pack *pack;
  const Variant *variant;
  WGPUInstance instance;
  WGPUAdapter adapter;
  WGPUDevice handle;
  WGPUQueue queue;
  WGPUBuffer *weights; // by buffer
  Pipeline *pipelines; // by kernel
  char name[256];
  ingot_device_info info;
};

// Zeroed memory. Running out ends the process, as any error of wgpu's does.
void *wgpu_allocate(size_t count, size_t size);

WGPUBuffer wgpu_create_buffer(const Device *device, uint64_t size, WGPUBufferUsage usage);

// Compiles those of the program's kernels that are new, side by side.
void wgpu_compile(Device *device, const PackProgram *program);

ingot_status wgpu_self_test(Device *device, ingot_error *error);
