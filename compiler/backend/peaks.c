// The programs with which `ingot bench` measures a device's bandwidth and arithmetic.
#include "compiler/backend/peaks.h"

#include "compiler/backend/lowering.h"
#include "compiler/kernels/peak.h"

// Together the reads overflow any GPU's cache. Each is short enough for a slow GPU's watchdog.
enum { READ_BYTES = 256 << 20, MOST_BYTES = 1 << 30 };

static Lowering begin(Variant *variant, const char *name) {
  return (Lowering){variant, &variant->main, {name, PACK_ROLE_PEAK, 1}, 1};
}

static void add_bandwidth(Variant *variant) {
  Lowering lowering = begin(variant, "peak_bandwidth");
  Tensor *output = new_tensor(&lowering, "kept", 4);
  uint64_t total = 0;
  for (uint32_t i = 0; i < variant->buffers.count; i++) {
    const PackBuffer *buffer = &variant->buffers.items[i];
    if (buffer->kind != PACK_BUFFER_WEIGHTS || buffer->flags || i == variant->main.constants_buffer) continue;
    for (uint64_t first = 0; first < buffer->size && total < MOST_BYTES; first += READ_BYTES) {
      uint64_t size = buffer->size - first < READ_BYTES ? buffer->size - first : READ_BYTES;
      Task *task = add_task(&lowering, "read", peak_bandwidth_kernel, NULL, NULL, output);
      task->reports = false;
      task->state_buffer = BUFFER_REPORT;
      task->weights_buffer = i;
      task->parameters[PARAMETER_FIRST_READ] = (uint32_t)(first / 16);
      task->parameters[PARAMETER_READ_END] = (uint32_t)((first + size) / 16);
      task->cost.bytes = (double)size;
      total += size;
    }
  }
  if (total) PUSH(&variant->arena, variant->programs, lowering.program);
}

static void add_arithmetic(Variant *variant) {
  Lowering lowering = begin(variant, "peak_arithmetic");
  Tensor *output = new_tensor(&lowering, "kept", 4);
  add_task(&lowering, "multiply", peak_arithmetic_kernel, NULL, NULL, output)->cost.flops =
      peak_arithmetic_flops(variant->env.target);
  PUSH(&variant->arena, variant->programs, lowering.program);
}

// A browser has no timestamps to time them with, and what a test target emulates has no peak.
void add_peak_programs(Variant *variant) {
  const Target *target = variant->env.target;
  if (target->webgpu || target->device_subgroup_size || target->arithmetic == ARITHMETIC_EMULATED) return;
  add_bandwidth(variant);
  add_arithmetic(variant);
}
