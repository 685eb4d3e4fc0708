// A SPIR-V module under construction: its sections, and one id for each type, constant and memory.
#pragma once

#include "compiler/kir/spirv_repeats.h"

#include <spirv/unified1/spirv.h>

// SPV_KHR_cooperative_matrix, which older headers lack.
enum {
  CAPABILITY_MATRIX = 6022,
  OP_TYPE_MATRIX = 4456,
  OP_MATRIX_LOAD = 4457,
  OP_MATRIX_STORE = 4458,
  OP_MATRIX_MULTIPLY_ADD = 4459,
};

enum { SPIRV_ID_GLSL = 1, SPIRV_ID_MAIN = 2, SPIRV_FIRST_FREE_ID = 3 };

typedef struct {
  Arena *arena;
  const KirKernel *kernel;
  uint32_t next_id;
  Words decorations, globals, locals, body, inputs;
  LIST(uint32_t) interned; // where each type and constant starts in `globals`
  uint32_t built_ins[KIR_LANE + 1], parameters;
  Repeats repeats;
} SpirvModule;

void spirv_write(SpirvModule *module, Words *section, uint32_t opcode, const uint32_t *operands,
                 size_t count);

#define OPERANDS(...)                                                                                        \
  (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t)

uint32_t spirv_type(SpirvModule *module, KirType type);
uint32_t spirv_pointer_type(SpirvModule *module, SpvStorageClass storage, KirType type);
uint32_t spirv_constant(SpirvModule *module, KirType type, uint32_t bits);
uint32_t spirv_number(SpirvModule *module, uint32_t number);

// The type that a memory's elements are declared with.
KirType spirv_element(const SpirvModule *module, const KirMemory *memory);

// The ids of global variables. With addresses, a view has none, and its id is the type of a pointer to it.
// The parameters are a structure: their words, and then any addresses.
uint32_t spirv_memory(SpirvModule *module, KirMemory *memory);
uint32_t spirv_built_in(SpirvModule *module, KirBuiltIn which);
uint32_t spirv_parameters(SpirvModule *module);

// Joins the sections, with `locals` and `body` as the entry point.
Words spirv_link(SpirvModule *module);
