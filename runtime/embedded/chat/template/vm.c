#include "runtime/embedded/chat/template/vm.h"

#include "runtime/embedded/chat/template/value.h"
#include "runtime/embedded/core/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
  BASE_MEMORY = 32 << 20,
  BASE_STEPS = 16 << 20,
  BUDGET_PER_INPUT_BYTE = 256, // in bytes, and in steps
  MAX_MEMORY = INT32_MAX,
};

#ifdef __SANITIZE_ADDRESS__
enum { BLOCK_SIZE = 0 }; // a block for each allocation, so that the sanitizer sees their ends
#else
enum { BLOCK_SIZE = 16 << 10 };
#endif

struct VmBlock {
  struct VmBlock *next;
  size_t used, size;
  _Alignas(Value) char data[];
};

static uint64_t request_size(const ingot_chat_request *request) {
  enum { BYTES_PER_MESSAGE = 32 }; // about what its keys and role take in JSON
  uint64_t size = request->json ? request->json_size : 0;
  for (size_t i = 0; i < request->message_count; i++) {
    const char *content = request->messages[i].content;
    size += BYTES_PER_MESSAGE + (content ? strlen(content) : 0);
  }
  return size;
}

void vm_allow(Vm *vm, uint64_t size) {
  uint64_t allowance = size * BUDGET_PER_INPUT_BYTE, memory = vm->memory_left + allowance;
  vm->memory_left = memory < MAX_MEMORY ? (size_t)memory : MAX_MEMORY;
  vm->steps_left += allowance;
}

Vm vm_start(const ingot_chat_request *request, ingot_allocator allocator, ingot_error *error) {
  Vm vm = {allocator, request->now, .memory_left = BASE_MEMORY, .steps_left = BASE_STEPS, .error = error};
  vm_allow(&vm, request_size(request));
  return vm;
}

Vm vm_fork(const Vm *parent) {
  return (Vm){parent->allocator,
              parent->now,
              .memory_left = parent->memory_left,
              .steps_left = parent->steps_left,
              .status = parent->status,
              .error = parent->error};
}

void vm_join(Vm *parent, Vm *child) {
  if (!parent->status) parent->status = child->status;
  vm_finish(child);
}

void vm_finish(Vm *vm) {
  while (vm->blocks) {
    struct VmBlock *next = vm->blocks->next;
    ingot_release(&vm->allocator, vm->blocks);
    vm->blocks = next;
  }
}

Value vm_fail(Vm *vm, ingot_status status, const char *format, ...) {
  if (vm->status) return value_undefined();
  vm->status = status;
  if (!vm->error) return value_undefined();

  char *message = vm->error->message;
  size_t room = sizeof vm->error->message;
  int used = vm->line ? snprintf(message, room, "chat template, line %u: ", vm->line) : 0;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message + used, room - (size_t)used, format, arguments);
  va_end(arguments);
  return value_undefined();
}

Value vm_damaged(Vm *vm) { return vm_fail(vm, INGOT_ERROR_PACK, "the pack's chat template is damaged"); }

bool vm_spend(Vm *vm, uint64_t steps) {
  if (steps > vm->steps_left) vm_reject(vm, "rendering takes more steps than are allowed");
  if (vm->status) return false;
  vm->steps_left -= steps;
  return true;
}

bool vm_descend(Vm *vm, unsigned depth) {
  if (depth > VM_MAX_DEPTH) vm_reject(vm, "values are nested past a depth of %d", VM_MAX_DEPTH);
  return vm_spend(vm, 1);
}

static struct VmBlock *add_block(Vm *vm, size_t needed) {
  bool large = needed > BLOCK_SIZE / 4;
  size_t size = large ? needed : BLOCK_SIZE;
  struct VmBlock *block = ingot_allocate(&vm->allocator, 1, sizeof *block + size);
  if (!block) {
    vm_fail(vm, INGOT_ERROR_MEMORY, "out of host memory");
    return NULL;
  }
  // A large block is full at once, so the one in front stays in use.
  struct VmBlock **link = large && vm->blocks ? &vm->blocks->next : &vm->blocks;
  *block = (struct VmBlock){.next = *link, .size = size};
  *link = block;
  return block;
}

void *vm_allocate(Vm *vm, uint64_t count, size_t size) {
  if (count > vm->memory_left / size)
    vm_fail(vm, INGOT_ERROR_MEMORY, "rendering takes more memory than is allowed");
  if (vm->status) return NULL;

  size_t bytes = ((size_t)count * size + _Alignof(Value) - 1) / _Alignof(Value) * _Alignof(Value);
  vm->memory_left -= (size_t)count * size;
  struct VmBlock *block = vm->blocks;
  if (!block || block->size - block->used < bytes) block = add_block(vm, bytes);
  if (!block) return NULL;
  block->used += bytes;
  return block->data + block->used - bytes;
}

void *vm_reserve(Vm *vm, void *items, uint32_t count, uint32_t extra, uint32_t *capacity, size_t size) {
  if (items && extra <= *capacity - count) return items;
  uint64_t grown = (uint64_t)count * 2 + extra + 8;
  void *copy = vm_allocate(vm, grown, size);
  if (!copy) return NULL;
  if (items) memcpy(copy, items, count * size);
  *capacity = (uint32_t)grown;
  return copy;
}

void vm_push(Vm *vm, Value value) {
  Value *stack = vm_reserve(vm, vm->stack, vm->height, 1, &vm->stack_capacity, sizeof *stack);
  if (!stack) return;
  vm->stack = stack;
  stack[vm->height++] = value;
}

Value vm_pop(Vm *vm) { return vm->height ? vm->stack[--vm->height] : vm_damaged(vm); }

// Finds the keys of a dict that is being made. A slot holds the index of a key's value, or 0.
typedef struct {
  uint32_t *slots, count;
} KeyTable;

// Returns the key's value, or else NULL, having noted that the key comes next.
static Value *find_or_note(Vm *vm, KeyTable table, Value dict, Value key) {
  if (!table.slots || key.type != VALUE_STRING) return dict_find(vm, dict, key);
  uint32_t hash = 0;
  for (uint32_t i = 0; i < key.count; i++) hash = (hash ^ code_of(key.chars[i])) * 0x01000193;
  uint32_t at = hash % table.count;
  for (; table.slots[at] && vm_spend(vm, 1); at = (at + 1) % table.count)
    if (value_equal(vm, dict.items[table.slots[at] - 1], key)) return &dict.items[table.slots[at]];
  table.slots[at] = dict.count + 1;
  return NULL;
}

Value vm_collect(Vm *vm, ValueType type, uint32_t base) {
  uint32_t count = vm->height - base;
  vm->height = base;
  Value result = {.type = type, .items = vm_allocate(vm, count, sizeof(Value))};
  if (!result.items) return value_undefined();

  const Value *source = count ? vm->stack + base : NULL;
  if (type != VALUE_DICT) {
    for (; result.count < count; result.count++) result.items[result.count] = source[result.count];
    return result;
  }
  enum { SMALL = 32 };
  KeyTable table = {count > SMALL ? vm_allocate(vm, count + 1, sizeof *table.slots) : NULL, count + 1};
  if (table.slots) memset(table.slots, 0, table.count * sizeof *table.slots);
  // As in Python, a repeated key keeps its first place and its last value.
  for (uint32_t i = 0; i + 1 < count; i += 2) {
    Value *entry = find_or_note(vm, table, result, source[i]);
    if (!entry) {
      result.items[result.count] = source[i];
      entry = &result.items[result.count + 1];
      result.count += 2;
    }
    *entry = source[i + 1];
  }
  return result;
}
