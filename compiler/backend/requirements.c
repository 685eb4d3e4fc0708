// A variant's requirements follow from what its kernels use, and from its target's devices.
#include "compiler/backend/variant.h"

#include <stddef.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

// Older headers lack VK_KHR_cooperative_matrix.
enum { MATRIX_FEATURES_TYPE = 1000506000, COMPONENT_FLOAT16 = 0, COMPONENT_FLOAT32 = 1 };

// Packs give offsets as a 64-bit host has them, where the members after sType and pNext start at 16.
enum { FIRST_MEMBER = 16 };
#define MEMBER(Structure, member)                                                                            \
  (uint32_t)(offsetof(Structure, member) - sizeof(VkBaseOutStructure) + FIRST_MEMBER)
#define PROPERTY(member) (uint32_t) offsetof(VkPhysicalDeviceProperties, member)

typedef struct {
  Arena *arena;
  Requirements list;
} Builder;

#define REQUIRE(builder, name, kind, ...)                                                                    \
  PUSH((builder)->arena, (builder)->list, (Requirement){name, kind, {__VA_ARGS__}})

static void require_limit(Builder *builder, const char *what, uint32_t offset, uint32_t least) {
  REQUIRE(builder, arena_format(builder->arena, "%u %s", least, what), PACK_REQUIRE_PROPERTY, 0, offset,
          least, UINT32_MAX);
}

static void require_subgroups(Builder *builder, const Target *target, const KirKernel *most) {
  uint32_t operations = VK_SUBGROUP_FEATURE_BASIC_BIT, uses = most->uses;
  if (uses & KIR_USES_SUBGROUP_ARITHMETIC) operations |= VK_SUBGROUP_FEATURE_ARITHMETIC_BIT;
  if (uses & KIR_USES_SUBGROUP_SHUFFLE) operations |= VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  REQUIRE(builder, "subgroup arithmetic and shuffles", PACK_REQUIRE_PROPERTY_BITS,
          VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES,
          MEMBER(VkPhysicalDeviceSubgroupProperties, supportedOperations), operations);
  uint32_t size = real_subgroup_size(target);
  REQUIRE(builder, arena_format(builder->arena, "subgroups of %u", size), PACK_REQUIRE_SUBGROUP_SIZE, size,
          most->threads / size);
}

static void require_matrices(Builder *builder, const Target *target) {
  REQUIRE(builder, "VK_KHR_cooperative_matrix", PACK_REQUIRE_EXTENSION, 0);
  REQUIRE(builder, "cooperativeMatrix", PACK_REQUIRE_FEATURE, MATRIX_FEATURES_TYPE, FIRST_MEMBER);
  const char *shape = arena_format(builder->arena, "%ux%ux%u f16 matrices with f32 sums", target->matrix_m,
                                   target->matrix_n, target->matrix_k);
  REQUIRE(builder, shape, PACK_REQUIRE_MATRIX, target->matrix_m, target->matrix_n, target->matrix_k,
          COMPONENT_FLOAT16, COMPONENT_FLOAT32);
  // They pass the self-test, and are merely slow. RDNA 3 brought the hardware, and mixed dot products with
  // it.
  static const VkDriverId emulating[] = {VK_DRIVER_ID_AMD_PROPRIETARY, VK_DRIVER_ID_AMD_OPEN_SOURCE};
  for (size_t i = 0; i < COUNT_OF(emulating); i++)
    REQUIRE(builder, "AMD's own drivers offer cooperative matrices on GPUs that lack the hardware",
            PACK_REQUIRE_NOT_DRIVER, emulating[i], 0, UINT32_MAX,
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES,
            MEMBER(VkPhysicalDeviceShaderIntegerDotProductProperties,
                   integerDotProduct4x8BitPackedMixedSignednessAccelerated));
}

static void require_dot_bytes(Builder *builder, const Target *target) {
  REQUIRE(builder, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, PACK_REQUIRE_EXTENSION, 0);
  REQUIRE(builder, "shaderIntegerDotProduct", PACK_REQUIRE_FEATURE,
          VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES, FIRST_MEMBER);
  if (target->int8 == INT8_ACCELERATED)
    REQUIRE(builder, "hardware for dot products of bytes", PACK_REQUIRE_PROPERTY,
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES,
            MEMBER(VkPhysicalDeviceShaderIntegerDotProductProperties,
                   integerDotProduct4x8BitPackedSignedAccelerated),
            VK_TRUE, VK_TRUE);
}

// Vulkan does not promise that workgroups run side by side. NVIDIA's do, when each can have a multiprocessor.
static void require_multiprocessors(Builder *builder, uint32_t count) {
  REQUIRE(builder, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME, PACK_REQUIRE_EXTENSION, 0);
  REQUIRE(builder, arena_format(builder->arena, "%u multiprocessors", count), PACK_REQUIRE_PROPERTY,
          VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV,
          MEMBER(VkPhysicalDeviceShaderSMBuiltinsPropertiesNV, shaderSMCount), count, UINT32_MAX);
}

// Only what is beyond WebGPU's default limits is stated. The runtime asks for its buffers' sizes itself.
static void require_webgpu(Builder *builder, const Variant *variant, const KirKernel *most) {
  const Target *target = variant->env.target;
  if (target->subgroup_size) {
    // A driver that has several sizes may choose anew for each kernel, unless the runtime can pin them.
    uint32_t size = real_subgroup_size(target);
    REQUIRE(builder, "subgroups", PACK_REQUIRE_WEB_FEATURE, 0);
    REQUIRE(builder, arena_format(builder->arena, "subgroups of exactly %u", size),
            PACK_REQUIRE_WEB_SUBGROUPS, size, size);
  }
  if (most->uses & KIR_USES_DOT_BYTES) {
    REQUIRE(builder, WGSL_DOT_BYTES, PACK_REQUIRE_WEB_LANGUAGE, 0);
    // WebGPU does not say whether they are fast. Metal has no such instruction.
    if (target->int8 == INT8_ACCELERATED) REQUIRE(builder, "apple", PACK_REQUIRE_WEB_NOT_VENDOR, 0);
  }
  uint32_t bindings = 0;
  for (size_t i = 0; i < variant->kernels.count; i++)
    bindings = larger(bindings, variant->kernels.items[i].binding_count);
  const struct {
    const char *name;
    uint32_t needed, by_default;
  } limits[] = {{"maxComputeInvocationsPerWorkgroup", most->threads, 256},
                {"maxComputeWorkgroupSizeX", most->threads, 256},
                {"maxComputeWorkgroupStorageSize", most->shared_bytes, 16384},
                {"maxStorageBuffersPerShaderStage", bindings, 8}};
  for (size_t i = 0; i < COUNT_OF(limits); i++)
    if (limits[i].needed > limits[i].by_default)
      REQUIRE(builder, limits[i].name, PACK_REQUIRE_WEB_LIMIT, limits[i].needed);
}

Requirements variant_requirements(Variant *variant) {
  const Target *target = variant->env.target;
  KirKernel most = {0};
  for (size_t i = 0; i < variant->kernels.count; i++) {
    const KirKernel *kernel = &variant->kernels.items[i].ir;
    most.threads = larger(most.threads, kernel->threads);
    most.shared_bytes = larger(most.shared_bytes, kernel->shared_bytes);
    most.uses |= kernel->uses;
  }

  Builder builder = {&variant->arena};
  if (target->webgpu) {
    require_webgpu(&builder, variant, &most);
    return builder.list;
  }
  if (most.uses & (KIR_USES_FLOAT16 | KIR_USES_MEMORY_MODEL | KIR_USES_ADDRESSES))
    REQUIRE(&builder, "Vulkan 1.2", PACK_REQUIRE_API_VERSION, VK_API_VERSION_1_2);
  else
    REQUIRE(&builder, "Vulkan 1.1", PACK_REQUIRE_API_VERSION, VK_API_VERSION_1_1);
  if (target->vendor_id)
    REQUIRE(&builder, arena_format(builder.arena, "a GPU of vendor 0x%x", target->vendor_id),
            PACK_REQUIRE_PROPERTY, 0, PROPERTY(vendorID), target->vendor_id, target->vendor_id);
  static const char *const TYPES[] = {NULL, "an integrated GPU", "a discrete GPU", "a virtual GPU", "a CPU"};
  if (target->device_type)
    REQUIRE(&builder, TYPES[target->device_type], PACK_REQUIRE_PROPERTY, 0, PROPERTY(deviceType),
            target->device_type, target->device_type);
  require_limit(&builder, "invocations in a workgroup", PROPERTY(limits.maxComputeWorkGroupInvocations),
                most.threads);
  require_limit(&builder, "invocations along x", PROPERTY(limits.maxComputeWorkGroupSize), most.threads);
  require_limit(&builder, "bytes of workgroup memory", PROPERTY(limits.maxComputeSharedMemorySize),
                most.shared_bytes);
  if (target->subgroup_size) require_subgroups(&builder, target, &most);
  if (most.uses & KIR_USES_FLOAT16)
    REQUIRE(&builder, "shaderFloat16", PACK_REQUIRE_FEATURE,
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES,
            MEMBER(VkPhysicalDeviceShaderFloat16Int8Features, shaderFloat16));
  if (most.uses & KIR_USES_WIDE_LOADS)
    REQUIRE(&builder, "shaderInt64", PACK_REQUIRE_FEATURE, 0,
            offsetof(VkPhysicalDeviceFeatures, shaderInt64));
  if (most.uses & KIR_USES_MEMORY_MODEL)
    REQUIRE(&builder, "vulkanMemoryModel", PACK_REQUIRE_FEATURE,
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES,
            MEMBER(VkPhysicalDeviceVulkanMemoryModelFeatures, vulkanMemoryModel));
  if (most.uses & KIR_USES_ADDRESSES) REQUIRE(&builder, "bufferDeviceAddress", PACK_REQUIRE_ADDRESSES, 0);
  if (most.uses & KIR_USES_DOT_BYTES) require_dot_bytes(&builder, target);
  if (most.uses & KIR_USES_MATRICES) require_matrices(&builder, target);
  if (target->resident_groups && target->arithmetic == ARITHMETIC_FRAGMENTS)
    require_multiprocessors(&builder, target->resident_groups);
  return builder.list;
}
