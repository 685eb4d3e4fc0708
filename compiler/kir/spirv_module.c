#include "compiler/kir/spirv_module.h"

#include <string.h>

static const KirType u32 = {KIR_U32, 1};

#define DECORATE(module, ...)                                                                                \
  spirv_write(module, &(module)->decorations, SpvOpDecorate, OPERANDS(__VA_ARGS__))
#define DECORATE_MEMBER(module, ...)                                                                         \
  spirv_write(module, &(module)->decorations, SpvOpMemberDecorate, OPERANDS(__VA_ARGS__))

static void append_words(SpirvModule *module, Words *section, const uint32_t *words, size_t count) {
  for (size_t i = 0; i < count; i++) PUSH(module->arena, *section, words[i]);
}

void spirv_write(SpirvModule *module, Words *section, uint32_t opcode, const uint32_t *operands,
                 size_t count) {
  PUSH(module->arena, *section, (uint32_t)(count + 1) << 16 | opcode);
  append_words(module, section, operands, count);
}

// Finds or declares a type or constant. `operands[result]` is a placeholder for its id.
static uint32_t intern(SpirvModule *module, uint32_t opcode, size_t result, const uint32_t *operands,
                       size_t count) {
  for (size_t i = 0; i < module->interned.count; i++) {
    const uint32_t *known = module->globals.items + module->interned.items[i];
    bool same = known[0] == ((uint32_t)(count + 1) << 16 | opcode);
    for (size_t j = count; same && j-- > 0;) same = j == result || known[j + 1] == operands[j];
    if (same) return known[result + 1];
  }
  size_t start = module->globals.count;
  PUSH(module->arena, module->interned, (uint32_t)start);
  spirv_write(module, &module->globals, opcode, operands, count);
  return module->globals.items[start + result + 1] = module->next_id++;
}

uint32_t spirv_type(SpirvModule *module, KirType type) {
  uint32_t scalar = type.scalar == KIR_BOOL  ? intern(module, SpvOpTypeBool, 0, OPERANDS(0))
                    : type.scalar == KIR_U32 ? intern(module, SpvOpTypeInt, 0, OPERANDS(0, 32, 0))
                    : type.scalar == KIR_U64 ? intern(module, SpvOpTypeInt, 0, OPERANDS(0, 64, 0))
                    : type.scalar == KIR_F32 ? intern(module, SpvOpTypeFloat, 0, OPERANDS(0, 32))
                                             : intern(module, SpvOpTypeFloat, 0, OPERANDS(0, 16));
  if (type.use != KIR_NOT_MATRIX) {
    uint32_t scope = spirv_number(module, SpvScopeSubgroup);
    uint32_t rows = spirv_number(module, type.rows);
    uint32_t columns = spirv_number(module, type.columns);
    uint32_t use = spirv_number(module, type.use - KIR_MATRIX_A);
    return intern(module, OP_TYPE_MATRIX, 0, OPERANDS(0, scalar, scope, rows, columns, use));
  }
  return type.lanes > 1 ? intern(module, SpvOpTypeVector, 0, OPERANDS(0, scalar, type.lanes)) : scalar;
}

static uint32_t pointer_to(SpirvModule *module, SpvStorageClass storage, uint32_t type) {
  return intern(module, SpvOpTypePointer, 0, OPERANDS(0, storage, type));
}

uint32_t spirv_pointer_type(SpirvModule *module, SpvStorageClass storage, KirType type) {
  return pointer_to(module, storage, spirv_type(module, type));
}

uint32_t spirv_constant(SpirvModule *module, KirType type, uint32_t bits) {
  uint32_t type_id = spirv_type(module, type);
  if (type.scalar == KIR_BOOL)
    return intern(module, bits ? SpvOpConstantTrue : SpvOpConstantFalse, 1, OPERANDS(type_id, 0));
  return intern(module, SpvOpConstant, 1, OPERANDS(type_id, 0, bits));
}

uint32_t spirv_number(SpirvModule *module, uint32_t number) { return spirv_constant(module, u32, number); }

static uint32_t global_variable(SpirvModule *module, SpvStorageClass storage, uint32_t type) {
  uint32_t pointer = pointer_to(module, storage, type), id = module->next_id++;
  spirv_write(module, &module->globals, SpvOpVariable, OPERANDS(pointer, id, storage));
  return id;
}

KirType spirv_element(const SpirvModule *module, const KirMemory *memory) {
  bool wide = (module->kernel->uses & KIR_USES_WIDE_LOADS) && memory->access == KIR_READ_ONLY &&
              kir_type_size(memory->element) == 16;
  return wide ? (KirType){KIR_U64, 2} : memory->element;
}

static uint32_t declare_view(SpirvModule *module, const KirMemory *view) {
  uint32_t element = spirv_type(module, spirv_element(module, view));
  uint32_t array = module->next_id++, block = module->next_id++;
  spirv_write(module, &module->globals, SpvOpTypeRuntimeArray, OPERANDS(array, element));
  spirv_write(module, &module->globals, SpvOpTypeStruct, OPERANDS(block, array));
  DECORATE(module, array, SpvDecorationArrayStride, kir_type_size(view->element));
  DECORATE(module, block, SpvDecorationBlock);
  DECORATE_MEMBER(module, block, 0, SpvDecorationOffset, 0);
  if (view->access == KIR_READ_ONLY) DECORATE_MEMBER(module, block, 0, SpvDecorationNonWritable);
  if (module->kernel->uses & KIR_USES_ADDRESSES)
    return pointer_to(module, SpvStorageClassPhysicalStorageBuffer, block);

  uint32_t id = global_variable(module, SpvStorageClassStorageBuffer, block);
  DECORATE(module, id, SpvDecorationDescriptorSet, 0);
  DECORATE(module, id, SpvDecorationBinding, view->binding);
  if (view->access == KIR_READ_ONLY) {
    DECORATE(module, id, SpvDecorationNonWritable);
    DECORATE(module, id, SpvDecorationRestrict);
  }
  return id;
}

static uint32_t declare_shared(SpirvModule *module, const KirMemory *memory) {
  uint32_t element = spirv_type(module, memory->element);
  uint32_t length = spirv_number(module, memory->length);
  uint32_t array = intern(module, SpvOpTypeArray, 0, OPERANDS(0, element, length));
  return global_variable(module, SpvStorageClassWorkgroup, array);
}

uint32_t spirv_memory(SpirvModule *module, KirMemory *memory) {
  if (!memory->id)
    memory->id = memory->access == KIR_SHARED ? declare_shared(module, memory) : declare_view(module, memory);
  return memory->id;
}

uint32_t spirv_built_in(SpirvModule *module, KirBuiltIn which) {
  static const SpvBuiltIn names[] = {[KIR_THREAD] = SpvBuiltInLocalInvocationIndex,
                                     [KIR_GROUP_X] = SpvBuiltInWorkgroupId,
                                     [KIR_SUBGROUP] = SpvBuiltInSubgroupId,
                                     [KIR_LANE] = SpvBuiltInSubgroupLocalInvocationId};
  if (module->built_ins[which]) return module->built_ins[which];
  uint32_t type = spirv_type(module, (KirType){KIR_U32, which == KIR_GROUP_X ? 3 : 1});
  uint32_t id = global_variable(module, SpvStorageClassInput, type);
  DECORATE(module, id, SpvDecorationBuiltIn, names[which]);
  PUSH(module->arena, module->inputs, id);
  return module->built_ins[which] = id;
}

uint32_t spirv_parameters(SpirvModule *module) {
  if (module->parameters) return module->parameters;
  uint32_t members = module->kernel->uses & KIR_USES_ADDRESSES ? 1 + KIR_MAX_BINDINGS : 1;
  uint32_t block = module->next_id++, words[2 + KIR_MAX_BINDINGS] = {block};
  for (uint32_t i = 0; i < members; i++) {
    words[1 + i] = spirv_type(module, (KirType){KIR_U32, i ? 2 : KIR_PARAMETER_COUNT});
    DECORATE_MEMBER(module, block, i, SpvDecorationOffset, i ? 4 * KIR_PARAMETER_COUNT + 8 * (i - 1) : 0);
  }
  spirv_write(module, &module->globals, SpvOpTypeStruct, words, 1 + members);
  DECORATE(module, block, SpvDecorationBlock);
  return module->parameters = global_variable(module, SpvStorageClassPushConstant, block);
}

static void append_text(SpirvModule *module, Words *words, const char *text) {
  size_t size = strlen(text) + 1;
  for (size_t i = 0; i < size; i++) {
    if (i % 4 == 0) PUSH(module->arena, *words, 0);
    words->items[words->count - 1] |= (uint32_t)(unsigned char)text[i] << i % 4 * 8;
  }
}

static void write_preamble(SpirvModule *module, Words *out) {
  static const struct {
    uint32_t use, capability;
    const char *extension;
  } features[] = {
      {KIR_USES_FLOAT16, SpvCapabilityFloat16},
      {KIR_USES_WIDE_LOADS, SpvCapabilityInt64},
      {KIR_USES_SUBGROUP_BASICS, SpvCapabilityGroupNonUniform},
      {KIR_USES_SUBGROUP_ARITHMETIC, SpvCapabilityGroupNonUniformArithmetic},
      {KIR_USES_ADDRESSES, SpvCapabilityPhysicalStorageBufferAddresses, "SPV_KHR_physical_storage_buffer"},
      {KIR_USES_SUBGROUP_SHUFFLE, SpvCapabilityGroupNonUniformShuffle},
      {KIR_USES_MEMORY_MODEL, SpvCapabilityVulkanMemoryModel, "SPV_KHR_vulkan_memory_model"},
      {KIR_USES_DOT_BYTES, SpvCapabilityDotProduct, "SPV_KHR_integer_dot_product"},
      {KIR_USES_DOT_BYTES, SpvCapabilityDotProductInput4x8BitPacked},
      {KIR_USES_MATRICES, CAPABILITY_MATRIX, "SPV_KHR_cooperative_matrix"},
  };
  uint32_t uses = module->kernel->uses;
  spirv_write(module, out, SpvOpCapability, OPERANDS(SpvCapabilityShader));
  for (size_t i = 0; i < COUNT_OF(features); i++)
    if (uses & features[i].use) spirv_write(module, out, SpvOpCapability, OPERANDS(features[i].capability));
  for (size_t i = 0; i < COUNT_OF(features); i++) {
    if (!(uses & features[i].use) || !features[i].extension) continue;
    Words name = {0};
    append_text(module, &name, features[i].extension);
    spirv_write(module, out, SpvOpExtension, name.items, name.count);
  }

  Words import = {0}, entry = {0};
  append_words(module, &import, OPERANDS(SPIRV_ID_GLSL));
  append_text(module, &import, "GLSL.std.450");
  spirv_write(module, out, SpvOpExtInstImport, import.items, import.count);
  uint32_t addressing =
      uses & KIR_USES_ADDRESSES ? SpvAddressingModelPhysicalStorageBuffer64 : SpvAddressingModelLogical;
  uint32_t model = uses & KIR_USES_MEMORY_MODEL ? SpvMemoryModelVulkan : SpvMemoryModelGLSL450;
  spirv_write(module, out, SpvOpMemoryModel, OPERANDS(addressing, model));
  append_words(module, &entry, OPERANDS(SpvExecutionModelGLCompute, SPIRV_ID_MAIN));
  append_text(module, &entry, "main");
  append_words(module, &entry, module->inputs.items, module->inputs.count);
  spirv_write(module, out, SpvOpEntryPoint, entry.items, entry.count);
  spirv_write(module, out, SpvOpExecutionMode,
              OPERANDS(SPIRV_ID_MAIN, SpvExecutionModeLocalSize, module->kernel->threads, 1, 1));
}

Words spirv_link(SpirvModule *module) {
  uint32_t nothing = intern(module, SpvOpTypeVoid, 0, OPERANDS(0));
  uint32_t signature = intern(module, SpvOpTypeFunction, 0, OPERANDS(0, nothing));
  uint32_t entry_label = module->next_id++;
  Words out = {0};
  append_words(module, &out, OPERANDS(SpvMagicNumber, 0x00010300, 0, module->next_id, 0));
  write_preamble(module, &out);
  append_words(module, &out, module->decorations.items, module->decorations.count);
  append_words(module, &out, module->globals.items, module->globals.count);
  spirv_write(module, &out, SpvOpFunction,
              OPERANDS(nothing, SPIRV_ID_MAIN, SpvFunctionControlMaskNone, signature));
  spirv_write(module, &out, SpvOpLabel, OPERANDS(entry_label));
  append_words(module, &out, module->locals.items, module->locals.count);
  append_words(module, &out, module->body.items, module->body.count);
  spirv_write(module, &out, SpvOpReturn, NULL, 0);
  spirv_write(module, &out, SpvOpFunctionEnd, NULL, 0);
  return out;
}
