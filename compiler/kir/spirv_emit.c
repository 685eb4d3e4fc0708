// Turns each node of a kernel into SPIR-V instructions. Each C statement takes its own ids, in order.
#include "compiler/kir/spirv_module.h"

#include <assert.h>
#include <spirv/unified1/GLSL.std.450.h>

typedef struct {
  uint32_t header, next, merge; // `header` and `next` are 0 for an if
  size_t known;                 // the values from before it
} Block;

typedef struct {
  SpirvModule module;
  LIST(Block) blocks;
} Emitter;

typedef enum { SPECIAL, PLAIN, EXTENDED, REDUCTION, EXCHANGE } Form;

// Opcodes by the first operand's type.
static const struct {
  Form form;
  uint32_t on_unsigned, on_float, on_bool;
} opcodes[KIR_OP_COUNT] = {
    [KIR_ADD] = {PLAIN, SpvOpIAdd, SpvOpFAdd},
    [KIR_SUBTRACT] = {PLAIN, SpvOpISub, SpvOpFSub},
    [KIR_MULTIPLY] = {PLAIN, SpvOpIMul, SpvOpFMul},
    [KIR_DIVIDE] = {PLAIN, SpvOpUDiv, SpvOpFDiv},
    [KIR_REMAINDER] = {PLAIN, SpvOpUMod},
    [KIR_AND] = {PLAIN, SpvOpBitwiseAnd, 0, SpvOpLogicalAnd},
    [KIR_OR] = {PLAIN, SpvOpBitwiseOr, 0, SpvOpLogicalOr},
    [KIR_XOR] = {PLAIN, SpvOpBitwiseXor},
    [KIR_SHIFT_LEFT] = {PLAIN, SpvOpShiftLeftLogical},
    [KIR_SHIFT_RIGHT] = {PLAIN, SpvOpShiftRightLogical},
    [KIR_LESS] = {PLAIN, SpvOpULessThan, SpvOpFOrdLessThan},
    [KIR_LESS_EQUAL] = {PLAIN, SpvOpULessThanEqual, SpvOpFOrdLessThanEqual},
    [KIR_EQUAL] = {PLAIN, SpvOpIEqual, SpvOpFOrdEqual},
    [KIR_NOT_EQUAL] = {PLAIN, SpvOpINotEqual, SpvOpFUnordNotEqual},
    [KIR_CHOOSE] = {PLAIN, 0, 0, SpvOpSelect},
    [KIR_CONVERT] = {PLAIN, SpvOpConvertUToF, SpvOpFConvert},
    [KIR_BITCAST] = {PLAIN, SpvOpBitcast, SpvOpBitcast},
    [KIR_CONSTRUCT] = {PLAIN, SpvOpCompositeConstruct, SpvOpCompositeConstruct, SpvOpCompositeConstruct},
    [KIR_EXTRACT] = {PLAIN, SpvOpCompositeExtract, SpvOpCompositeExtract, SpvOpCompositeExtract},
    [KIR_INSERT] = {PLAIN, SpvOpCompositeInsert, SpvOpCompositeInsert},
    [KIR_READ] = {PLAIN, SpvOpLoad, SpvOpLoad, SpvOpLoad},
    [KIR_MATRIX_MULTIPLY_ADD] = {PLAIN, 0, OP_MATRIX_MULTIPLY_ADD},
    [KIR_MIN] = {EXTENDED, GLSLstd450UMin, GLSLstd450FMin},
    [KIR_MAX] = {EXTENDED, GLSLstd450UMax, GLSLstd450FMax},
    [KIR_FMA] = {EXTENDED, 0, GLSLstd450Fma},
    [KIR_ABS] = {EXTENDED, 0, GLSLstd450FAbs},
    [KIR_EXP2] = {EXTENDED, 0, GLSLstd450Exp2},
    [KIR_LOG2] = {EXTENDED, 0, GLSLstd450Log2},
    [KIR_RSQRT] = {EXTENDED, 0, GLSLstd450InverseSqrt},
    [KIR_PACK_HALVES] = {EXTENDED, 0, GLSLstd450PackHalf2x16},
    [KIR_UNPACK_HALVES] = {EXTENDED, GLSLstd450UnpackHalf2x16},
    [KIR_SUBGROUP_ADD] = {REDUCTION, SpvOpGroupNonUniformIAdd, SpvOpGroupNonUniformFAdd},
    [KIR_SUBGROUP_MIN] = {REDUCTION, SpvOpGroupNonUniformUMin, SpvOpGroupNonUniformFMin},
    [KIR_SUBGROUP_MAX] = {REDUCTION, SpvOpGroupNonUniformUMax, SpvOpGroupNonUniformFMax},

    [KIR_SHUFFLE] = {EXCHANGE, SpvOpGroupNonUniformShuffle, SpvOpGroupNonUniformShuffle},
    [KIR_SHUFFLE_XOR] = {EXCHANGE, SpvOpGroupNonUniformShuffleXor, SpvOpGroupNonUniformShuffleXor},
};

typedef struct {
  uint32_t words[12];
  size_t count;
} Operands;

static void add_word(Operands *operands, uint32_t word) { operands->words[operands->count++] = word; }

#define EMIT(module, opcode, ...) spirv_write(module, &(module)->body, opcode, OPERANDS(__VA_ARGS__))

// Emits an instruction that has a result, and returns its id.
static uint32_t compute(SpirvModule *module, uint32_t opcode, uint32_t type, const uint32_t *words,
                        size_t count) {
  Operands all = {{type, module->next_id++}, 2};
  for (size_t i = 0; i < count; i++) add_word(&all, words[i]);
  spirv_write(module, &module->body, opcode, all.words, all.count);
  return all.words[1];
}

// The same for one that depends on nothing but its operands, and so may have been emitted already.
static uint32_t derive(SpirvModule *module, uint32_t opcode, uint32_t type, const uint32_t *words,
                       size_t count) {
  uint32_t start = (uint32_t)module->body.count, fresh = compute(module, opcode, type, words, count);
  uint32_t id = repeats_merge(module->arena, &module->repeats, &module->body, start);
  if (id != fresh) module->next_id = fresh;
  return id;
}

static uint32_t emit_operation(SpirvModule *module, const KirNode *node) {
  KirScalar scalar = node->operands[0]->type.scalar;
  uint32_t opcode = scalar == KIR_BOOL  ? opcodes[node->op].on_bool
                    : scalar == KIR_U32 ? opcodes[node->op].on_unsigned
                                        : opcodes[node->op].on_float;
  assert(opcode);
  Form form = opcodes[node->op].form;
  Operands operands = {0};
  if (form == EXTENDED) {
    operands = (Operands){{SPIRV_ID_GLSL, opcode}, 2};
    opcode = SpvOpExtInst;
  }
  if (form == REDUCTION || form == EXCHANGE) add_word(&operands, spirv_number(module, SpvScopeSubgroup));
  if (form == REDUCTION) add_word(&operands, SpvGroupOperationReduce);
  for (size_t i = 0; i < KIR_MAX_OPERANDS && node->operands[i]; i++)
    add_word(&operands, node->operands[i]->id);
  if (node->op == KIR_EXTRACT || node->op == KIR_INSERT) add_word(&operands, node->literal);
  bool is_pure =
      form != REDUCTION && form != EXCHANGE && node->op != KIR_READ && node->op != KIR_MATRIX_MULTIPLY_ADD;
  return (is_pure ? derive : compute)(module, opcode, spirv_type(module, node->type), operands.words,
                                      operands.count);
}

// SPIR-V's own accumulating form saturates, which takes three times as long on NVIDIA's GPUs.
static uint32_t emit_dot_bytes(SpirvModule *module, const KirNode *node) {
  uint32_t type = spirv_type(module, node->type);
  uint32_t dot = compute(
      module, SpvOpSDot, type,
      OPERANDS(node->operands[0]->id, node->operands[1]->id, SpvPackedVectorFormatPackedVectorFormat4x8Bit));
  return compute(module, SpvOpIAdd, type, OPERANDS(dot, node->operands[2]->id));
}

static bool is_addressed(const SpirvModule *module, const KirNode *node) {
  return (module->kernel->uses & KIR_USES_ADDRESSES) && node->memory->access != KIR_SHARED;
}

static uint32_t address_of(SpirvModule *module, const KirNode *node) {
  if (node->operands[KIR_ADDRESS_OPERAND]) return node->operands[KIR_ADDRESS_OPERAND]->id;
  const KirType address_type = {KIR_U32, 2};
  uint32_t parameters = spirv_parameters(module), member = spirv_number(module, 1 + node->memory->binding);
  uint32_t slot =
      derive(module, SpvOpAccessChain, spirv_pointer_type(module, SpvStorageClassPushConstant, address_type),
             OPERANDS(parameters, member));
  // With one load for all, Mesa's driver for Apple's GPUs takes more registers, and spills.
  return compute(module, SpvOpLoad, spirv_type(module, address_type), &slot, 1);
}

// An index's constant part is added in a step of its own, where a driver can make it part of the instruction.
static uint32_t addressed_pointer(SpirvModule *module, const KirNode *node) {
  uint32_t view = spirv_memory(module, node->memory), address = address_of(module, node);
  uint32_t start = derive(module, SpvOpBitcast, view, &address, 1), first_member = spirv_number(module, 0);

  const KirNode *index = node->operands[0];
  bool split = kir_is_offset(index);
  uint32_t type =
      spirv_pointer_type(module, SpvStorageClassPhysicalStorageBuffer, spirv_element(module, node->memory));
  uint32_t pointer = derive(module, SpvOpAccessChain, type,
                            OPERANDS(start, first_member, (split ? index->operands[0] : index)->id));
  if (!split) return pointer;
  // OpPtrAccessChain would be shorter, but would lose the view's promise that nothing writes here.
  uint32_t rebased = derive(module, SpvOpBitcast, view, &pointer, 1);
  return derive(module, SpvOpAccessChain, type, OPERANDS(rebased, first_member, index->operands[1]->id));
}

static uint32_t element_pointer(SpirvModule *module, const KirNode *node) {
  if (is_addressed(module, node)) return addressed_pointer(module, node);
  bool shared = node->memory->access == KIR_SHARED;
  Operands chain = {{spirv_memory(module, node->memory)}, 1};
  if (!shared) add_word(&chain, spirv_number(module, 0));
  add_word(&chain, node->operands[0]->id);
  SpvStorageClass storage = shared ? SpvStorageClassWorkgroup : SpvStorageClassStorageBuffer;
  uint32_t type = spirv_pointer_type(module, storage, spirv_element(module, node->memory));
  return derive(module, SpvOpAccessChain, type, chain.words, chain.count);
}

// Under Vulkan's memory model, an access has to say which others take part.
static void add_memory_operands(SpirvModule *module, const KirNode *node, Operands *operands) {
  bool is_shared = node->memory->access == KIR_SHARED && (module->kernel->uses & KIR_USES_MEMORY_MODEL);
  bool has_scope = is_shared || node->memory->access == KIR_COHERENT, is_aligned = is_addressed(module, node);
  uint32_t direction =
      node->op >= KIR_SET ? SpvMemoryAccessMakePointerAvailableMask : SpvMemoryAccessMakePointerVisibleMask;
  uint32_t mask = (has_scope ? direction | SpvMemoryAccessNonPrivatePointerMask : 0) |
                  (is_aligned ? SpvMemoryAccessAlignedMask : 0);
  if (mask) add_word(operands, mask);
  if (is_aligned) add_word(operands, kir_type_size(node->memory->element));
  if (has_scope)
    add_word(operands, spirv_number(module, is_shared ? SpvScopeWorkgroup : SpvScopeQueueFamily));
}

static uint32_t emit_access(SpirvModule *module, const KirNode *node) {
  static const uint32_t access_opcodes[KIR_OP_COUNT] = {
      [KIR_LOAD] = SpvOpLoad,
      [KIR_STORE] = SpvOpStore,
      [KIR_ATOMIC_LOAD] = SpvOpAtomicLoad,
      [KIR_ATOMIC_STORE] = SpvOpAtomicStore,
      [KIR_ATOMIC_ADD] = SpvOpAtomicIAdd,
      [KIR_MATRIX_LOAD] = OP_MATRIX_LOAD,
      [KIR_MATRIX_STORE] = OP_MATRIX_STORE,
  };
  Operands operands = {{element_pointer(module, node)}, 1};
  bool atomic = kir_is_atomic(node);
  if (atomic) {
    SpvScope device = module->kernel->uses & KIR_USES_MEMORY_MODEL ? SpvScopeQueueFamily : SpvScopeDevice;
    add_word(&operands,
             spirv_number(module, node->memory->access == KIR_SHARED ? SpvScopeWorkgroup : device));
    add_word(&operands, spirv_number(module, SpvMemorySemanticsMaskNone));
  }
  if (node->op == KIR_MATRIX_STORE) add_word(&operands, node->operands[2]->id);
  if (node->op == KIR_MATRIX_LOAD || node->op == KIR_MATRIX_STORE)
    add_word(&operands, spirv_number(module, node->literal));
  if (node->operands[1]) add_word(&operands, node->operands[1]->id);
  if (!atomic) add_memory_operands(module, node, &operands);

  if (node->op >= KIR_SET && node->op != KIR_ATOMIC_ADD) {
    spirv_write(module, &module->body, access_opcodes[node->op], operands.words, operands.count);
    return 0;
  }
  KirType loaded = node->op == KIR_MATRIX_LOAD ? node->type : spirv_element(module, node->memory);
  uint32_t id =
      compute(module, access_opcodes[node->op], spirv_type(module, loaded), operands.words, operands.count);
  return loaded.scalar == KIR_U64 ? compute(module, SpvOpBitcast, spirv_type(module, node->type), &id, 1)
                                  : id;
}

static uint32_t emit_input(SpirvModule *module, const KirNode *node) {
  bool is_parameter = node->op == KIR_PARAMETER;
  bool is_group = !is_parameter && node->literal >= KIR_GROUP_X && node->literal <= KIR_GROUP_Z;
  Operands chain = {0};
  if (is_parameter) {
    add_word(&chain, spirv_parameters(module));
    add_word(&chain, spirv_number(module, 0));
    add_word(&chain, spirv_number(module, node->literal));
  } else {
    add_word(&chain, spirv_built_in(module, is_group ? KIR_GROUP_X : node->literal));
    if (is_group) add_word(&chain, spirv_number(module, node->literal - KIR_GROUP_X));
  }
  uint32_t pointer = chain.words[0];
  if (chain.count > 1) {
    SpvStorageClass storage = is_parameter ? SpvStorageClassPushConstant : SpvStorageClassInput;
    pointer = derive(module, SpvOpAccessChain, spirv_pointer_type(module, storage, node->type), chain.words,
                     chain.count);
  }
  return derive(module, SpvOpLoad, spirv_type(module, node->type), &pointer, 1);
}

static uint32_t emit_variable(SpirvModule *module, const KirNode *node) {
  uint32_t type = spirv_pointer_type(module, SpvStorageClassFunction, node->type), id = module->next_id++;
  spirv_write(module, &module->locals, SpvOpVariable, OPERANDS(type, id, SpvStorageClassFunction));
  return id;
}

// Starts the block that runs if `condition` holds, and returns the label where both paths meet.
static uint32_t branch_on(SpirvModule *module, const KirNode *condition) {
  uint32_t taken = module->next_id++, merge = module->next_id++;
  EMIT(module, SpvOpSelectionMerge, merge, SpvSelectionControlMaskNone);
  EMIT(module, SpvOpBranchConditional, condition->id, taken, merge);
  EMIT(module, SpvOpLabel, taken);
  return merge;
}

static void jump(SpirvModule *module, uint32_t target, uint32_t next_label) {
  EMIT(module, SpvOpBranch, target);
  EMIT(module, SpvOpLabel, next_label);
}

static void begin_loop(Emitter *emitter) {
  SpirvModule *module = &emitter->module;
  uint32_t first = module->next_id, body = first + 3;
  module->next_id += 4;
  Block loop = {.header = first, .next = first + 1, .merge = first + 2, .known = module->repeats.known.count};
  jump(module, loop.header, loop.header);
  // Kernels unroll what they want unrolled.
  EMIT(module, SpvOpLoopMerge, loop.merge, loop.next, SpvLoopControlDontUnrollMask);
  jump(module, body, body);
  PUSH(module->arena, emitter->blocks, loop);
}

static void emit_control(Emitter *emitter, const KirNode *node) {
  SpirvModule *module = &emitter->module;
  if (node->op == KIR_BEGIN_LOOP) {
    begin_loop(emitter);
  } else if (node->op == KIR_BEGIN_IF) {
    uint32_t merge = branch_on(module, node->operands[0]);
    PUSH(module->arena, emitter->blocks, (Block){.merge = merge, .known = module->repeats.known.count});
  } else if (node->op == KIR_RETURN_IF) {
    uint32_t merge = branch_on(module, node->operands[0]);
    spirv_write(module, &module->body, SpvOpReturn, NULL, 0);
    EMIT(module, SpvOpLabel, merge);
  } else if (node->op == KIR_BREAK_IF) {
    assert(emitter->blocks.count);
    const Block *loop = &emitter->blocks.items[emitter->blocks.count - 1];
    while (!loop->header) loop--;
    jump(module, loop->merge, branch_on(module, node->operands[0]));
  } else {
    assert(emitter->blocks.count);
    Block block = emitter->blocks.items[--emitter->blocks.count];
    repeats_forget(&module->repeats, block.known);
    if (block.header) jump(module, block.next, block.next);
    jump(module, block.header ? block.header : block.merge, block.merge);
  }
}

static void emit_barrier(SpirvModule *module) {
  uint32_t scope = spirv_number(module, SpvScopeWorkgroup);
  uint32_t semantics =
      spirv_number(module, SpvMemorySemanticsAcquireReleaseMask | SpvMemorySemanticsWorkgroupMemoryMask);
  EMIT(module, SpvOpControlBarrier, scope, scope, semantics);
}

static void emit_buffer_barrier(SpirvModule *module, KirOrdering ordering) {
  uint32_t flags = SpvMemorySemanticsUniformMemoryMask | SpvMemorySemanticsMakeAvailableMask;
  flags |= ordering == KIR_MEET ? SpvMemorySemanticsAcquireReleaseMask | SpvMemorySemanticsMakeVisibleMask
                                : SpvMemorySemanticsReleaseMask;
  uint32_t scope = spirv_number(module, ordering == KIR_MEET ? SpvScopeWorkgroup : SpvScopeQueueFamily);
  uint32_t semantics = spirv_number(module, flags);
  if (ordering == KIR_MEET)
    EMIT(module, SpvOpControlBarrier, scope, scope, semantics);
  else
    EMIT(module, SpvOpMemoryBarrier, scope, semantics);
}

static void emit_node(Emitter *emitter, KirNode *node) {
  SpirvModule *module = &emitter->module;
  if (node->memory)
    node->id = emit_access(module, node);
  else if (opcodes[node->op].form != SPECIAL)
    node->id = emit_operation(module, node);
  else if (node->op == KIR_DOT_BYTES)
    node->id = emit_dot_bytes(module, node);
  else if (node->op == KIR_CONSTANT)
    node->id = spirv_constant(module, node->type, node->literal);
  else if (node->op == KIR_BUILT_IN || node->op == KIR_PARAMETER)
    node->id = emit_input(module, node);
  else if (node->op == KIR_VARIABLE)
    node->id = emit_variable(module, node);
  else if (node->op == KIR_SET)
    EMIT(module, SpvOpStore, node->operands[0]->id, node->operands[1]->id);
  else if (node->op == KIR_BARRIER)
    emit_barrier(module);
  else if (node->op == KIR_BUFFER_BARRIER)
    emit_buffer_barrier(module, node->literal);
  else if (node->op != KIR_AWAIT)
    emit_control(emitter, node);
}

Words spirv_emit(Arena *arena, const KirKernel *kernel) {
  Emitter emitter = {.module = {.arena = arena, .kernel = kernel, .next_id = SPIRV_FIRST_FREE_ID}};
  for (size_t i = 0; i < kernel->code.count; i++) emit_node(&emitter, kernel->code.items[i]);
  return spirv_link(&emitter.module);
}
