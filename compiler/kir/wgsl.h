// Kernel IR -> WGSL for WebGPU.
#pragma once

#include "compiler/kir/node.h"

#define WGSL_DOT_BYTES "packed_4x8_integer_dot_product" // the language feature

// WGSL gives a binding one element type, so each of the IR's bindings becomes as many views as it needs.
typedef struct {
  uint32_t binding;      // the IR's
  uint32_t offset, size; // in bytes; a size of 0 reaches the buffer's end
  uint32_t lanes;        // words in an element
  bool writable, atomic;
} WgslView;

typedef LIST(WgslView) WgslViews;

typedef struct {
  Bytes text;      // padded with spaces to a multiple of 4 bytes
  WgslViews views; // in the order of their @binding; equal texts have equal views
  uint32_t shared_bytes;
} WgslModule;

// `kernel` uses neither f16 nor matrices. Emit it once only: its nodes keep their ids.
// `binding_names` has one for each of the IR's bindings.
WgslModule wgsl_emit(Arena *arena, const KirKernel *kernel, uint32_t subgroup_size,
                     const char *const *binding_names);
