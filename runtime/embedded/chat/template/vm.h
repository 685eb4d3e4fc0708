// The state of one rendering: its memory, its budget and its first failure.
//
// A failure sticks. From then on allocations give NULL, vm_spend gives false, and functions return some
// harmless value, so callers check only where they would otherwise touch memory or loop on.
#pragma once

#include "ingot_chat.h"
#include "runtime/embedded/chat/template/bytecode.h"

#include <stdbool.h>

enum { VM_MAX_DEPTH = 100 }; // of nested values, and of calls

// A code point. CHAR_PLAIN is set in those that must stay text, and travels with them.
typedef uint32_t Char;
enum { CHAR_PLAIN = 1 << 30 };

static inline uint32_t code_of(Char c) { return c & (CHAR_PLAIN - 1); }

// Only a namespace ever changes, so values share their characters and items freely.
typedef struct Value {
  ValueType type;
  uint32_t count; // of `chars` or `items`; for a loop, the items that it has given so far
  union {
    int64_t integer; // also a boolean
    double real;
    Char *chars;         // a string, a huge integer's digits, or the name of what is undefined
    struct Value *items; // a dict alternates keys and values; a namespace has one dict, a loop one list
  };
} Value;

typedef struct {
  ingot_allocator allocator;
  const struct tm *now;

  struct VmBlock *blocks;
  size_t memory_left;
  uint64_t steps_left;

  Value *stack;
  uint32_t height, stack_capacity;

  ingot_status status;
  ingot_error *error;
  unsigned line;   // that is running, or 0
  const char *key; // of the request, that is being read or that failed; or NULL
} Vm;

// The budgets grow with the size of the request.
Vm vm_start(const ingot_chat_request *request, ingot_allocator allocator, ingot_error *error);
void vm_finish(Vm *vm);

// Adds to the budgets what `size` more bytes of input earn.
void vm_allow(Vm *vm, uint64_t size);

// For work whose memory should go back early. It has what is left of the budgets, and may read the parent's
// values. vm_join finishes it, and passes its failure on.
Vm vm_fork(const Vm *parent);
void vm_join(Vm *parent, Vm *child);

// Records the failure, unless there is one already, and returns undefined.
Value vm_fail(Vm *vm, ingot_status status, const char *format, ...) __attribute__((format(printf, 3, 4)));
#define vm_reject(vm, ...) vm_fail(vm, INGOT_ERROR_ARGUMENT, __VA_ARGS__)
Value vm_damaged(Vm *vm);

// Whether the budget allows `steps` more. Work that allocates nothing must be paid for here.
bool vm_spend(Vm *vm, uint64_t steps);

// Whether a value may be nested `depth` deep. It costs a step.
bool vm_descend(Vm *vm, unsigned depth);

// Memory that lasts until vm_finish. It is never over 2 GiB, so counts fit in 32 bits.
void *vm_allocate(Vm *vm, uint64_t count, size_t size);

// Returns `items`, or a larger copy of the first `count` if there is no room for `extra` more.
void *vm_reserve(Vm *vm, void *items, uint32_t count, uint32_t extra, uint32_t *capacity, size_t size);

void vm_push(Vm *vm, Value value);
Value vm_pop(Vm *vm);

// Moves what is on the stack above the height `base` into a list, tuple, generator or dict.
Value vm_collect(Vm *vm, ValueType type, uint32_t base);
