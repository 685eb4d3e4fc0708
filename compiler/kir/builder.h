// The state of the kernel under construction, shared by the files of kir/.
#pragma once

#include "compiler/kir/kir.h"
#include "compiler/kir/node.h"

typedef struct {
  Arena *arena;
  KirKernel kernel;
  const char *file; // where the kernel's source last built something
  int line;
  Value lane_disguise; // or NULL
  LIST(KirNode *) statements;
  LIST(KirMemory *) views;
} KirBuilder;

KirBuilder *kir_builder(void);

// A type error is the kernel's, so the builder's own use of the notation leaves the place as it is.
#define kir_locate(file, line) (void)0

// Stops the compiler, and names the kernel's line, unless `holds`.
void kir_require(bool holds, const char *complaint);

// Unused operands are NULL.
Value kir_node(KirOp op, KirType type, Value a, Value b, Value c);

// Gives a constant the scalar type of `type`, and repeats a scalar over its lanes.
Value kir_match(Value value, KirType type);
