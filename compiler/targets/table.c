// The built-in targets. docs/reference/targets.md says which were measured, and explains the others.
#include "compiler/targets/target.h"

#include "compiler/base/path.h"

#include <string.h>

enum { VENDOR_NVIDIA = 0x10de, VENDOR_INTEL = 0x8086, VENDOR_MESA = 0x10005 };
enum { DEVICE_DISCRETE = 2, DEVICE_CPU = 4 };

#define NVIDIA                                                                                               \
  .arithmetic = ARITHMETIC_FRAGMENTS, .subgroup_size = 32, .matrix_m = 16, .matrix_n = 8, .matrix_k = 16,    \
  .addresses = 1, .vendor_id = VENDOR_NVIDIA, .max_threads = 1024, .shared_kib = 48, .binding_mib = 3072,    \
  .matvec_registers = 40, .head_threads = 128, .head_strips = 2, .gemm_threads = 128, .gemm_rows = 128,      \
  .gemm_tokens = 64, .gemm_registers = 32, .attention_threads = 256, .flash_threads = 128, .flash_rows = 64, \
  .flash_block = 32, .sampler_threads = 1024, .rows_threads = 512, .rows_groups = 128,                       \
  .rows_registers = 120, .resident_threads = 256, .resident_registers = 60, .resident_unroll = 32,           \
  .overlap = 1, .ahead_kib = 56, .resident_block = 128, .resident_patience = 65536

// Desktop and laptop GPUs.
#define LARGE                                                                                                \
  .max_threads = 1024, .shared_kib = 32, .binding_mib = 1024, .submit_gflop = 400, .matvec_threads = 256,    \
  .matvec_groups = 512, .matvec_registers = 30, .rows_threads = 256, .rows_groups = 384,                     \
  .rows_registers = 30, .head_threads = 128, .head_strips = 4, .gemm_threads = 128, .gemm_rows = 128,        \
  .gemm_tokens = 64, .gemm_groups = 256, .gemm_registers = 32, .attention_threads = 256,                     \
  .attention_groups = 128, .flash_threads = 128, .flash_rows = 32, .flash_block = 32,                        \
  .sampler_threads = 1024

// Integrated and mobile GPUs, within Vulkan 1.1's minimum limits.
#define SMALL                                                                                                \
  .max_threads = 128, .shared_kib = 16, .binding_mib = 128, .submit_gflop = 100, .matvec_threads = 128,      \
  .matvec_groups = 768, .matvec_registers = 20, .rows_threads = 128, .rows_groups = 384,                     \
  .rows_registers = 20, .head_threads = 128, .head_strips = 4, .gemm_threads = 128, .gemm_rows = 64,         \
  .gemm_tokens = 64, .gemm_groups = 256, .gemm_registers = 24, .attention_threads = 128,                     \
  .attention_groups = 128, .flash_threads = 128, .flash_rows = 16, .flash_block = 32, .sampler_threads = 128

#define MATRICES(m, n, k) .arithmetic = ARITHMETIC_MATRICES, .matrix_m = (m), .matrix_n = (n), .matrix_k = (k)

#define INT8 .int8 = INT8_ACCELERATED, .gemm_rows = 64

// Intel's GPUs also offer subgroups of 32, but those leave each invocation half the registers.
#define INTEL SMALL, .vendor_id = VENDOR_INTEL, .subgroup_size = 16, .shared_kib = 32, .binding_mib = 1024

#pragma GCC diagnostic ignored "-Woverride-init" // a row may change what its macros set
static const Target table[] = {
    {"nvidia-h100", NVIDIA, .submit_gflop = 10000, .matvec_threads = 512, .matvec_groups = 256,
     .gemm_groups = 264, .attention_groups = 128, .attention_block = 128, .resident_groups = 132},
    {"nvidia", NVIDIA, .submit_gflop = 1000, .matvec_threads = 256, .matvec_groups = 256, .gemm_groups = 128,
     .attention_groups = 64},
    {"lavapipe", SMALL, .vendor_id = VENDOR_MESA, .device_type = DEVICE_CPU, .wide_loads = 1, .solo_rows = 8,
     .solo_tokens = 4},
    {"coopmat16-intel", INTEL, MATRICES(8, 16, 16), .gemm_rows = 128, .flash_rows = 64},
    {"subgroup16-intel-int8", INTEL, INT8},
    {"subgroup16-intel", INTEL},
    {"coopmat32", LARGE, .addresses = 1, MATRICES(16, 16, 16), .subgroup_size = 32},
    {"subgroup32-int8", LARGE, INT8, .addresses = 1, .subgroup_size = 32},
    {"subgroup32", LARGE, .addresses = 1, .subgroup_size = 32},
    {"subgroup64-discrete", LARGE, .device_type = DEVICE_DISCRETE, .subgroup_size = 64},
    {"subgroup64", SMALL, .subgroup_size = 64, .gemm_registers = 12},
    {"subgroup16", SMALL, .subgroup_size = 16},
    {"subgroup8", SMALL, .subgroup_size = 8},
    {"portable", SMALL, .gemm_rows = 128, .flash_rows = 32},
    {"webgpu-subgroup32-int8", LARGE, .webgpu = true, .int8 = INT8_ACCELERATED, .subgroup_size = 32},
    {"webgpu-subgroup32", LARGE, .webgpu = true, .subgroup_size = 32},
    {"webgpu-portable", SMALL, .webgpu = true},
    {"coopmat8", .is_retired = true, SMALL, MATRICES(8, 8, 8), .subgroup_size = 8},
    {"webgpu-subgroup4", .is_retired = true, SMALL, .webgpu = true, .subgroup_size = 4},
};

const Target *target_table(size_t *count) {
  *count = COUNT_OF(table);
  return table;
}

const Target *target_find(const char *name) {
  for (size_t i = 0; i < COUNT_OF(table); i++)
    if (!strcmp(table[i].name, name)) return &table[i];
  return NULL;
}

static bool selects(const char *name, const Target *target) {
  if (target_find(name) || target->is_retired) return target_find(name) == target;
  if (!strcmp(name, target->webgpu ? "webgpu" : "vulkan")) return true;
  size_t length = strcspn(target->name, "0123456789");
  return strlen(name) == length && !strncmp(name, target->name, length);
}

static bool has_name(const Targets *targets, const char *name) {
  for (size_t i = 0; i < targets->count; i++)
    if (!strcmp(targets->items[i].name, name)) return true;
  return false;
}

static bool refuse(Arena *arena, const char *name, Error *error) {
  const char *known = "vulkan, webgpu, subgroup, coopmat";
  for (size_t i = 0; i < COUNT_OF(table); i++)
    if (!table[i].is_retired) known = arena_format(arena, "%s, %s", known, table[i].name);
  return fail(error, "target '%s' is not supported; choose from %s, or a .yaml target file", name, known);
}

bool targets_select(Arena *arena, const char *const *names, size_t count, Targets *targets, Error *error) {
  bool selected[COUNT_OF(table)] = {0}, named[COUNT_OF(table)] = {0};
  for (size_t i = 0; i < count; i++) {
    bool found = path_is_yaml(names[i]);
    if (found) {
      Target target;
      if (!target_read(arena, names[i], &target, error)) return false;
      if (has_name(targets, target.name))
        return fail(error, "two target files are both named '%s'", target.name);
      PUSH(arena, *targets, target);
    }
    for (size_t j = 0; j < COUNT_OF(table); j++)
      if (selects(names[i], &table[j])) found = selected[j] = true;
    if (target_find(names[i])) named[target_find(names[i]) - table] = true;
    if (!found) return refuse(arena, names[i], error);
  }
  for (size_t i = 0; i < COUNT_OF(table); i++) {
    Target target = table[i];
    target.optional = !named[i];
    if (selected[i] && !has_name(targets, target.name)) PUSH(arena, *targets, target);
  }
  return true;
}
