// Reading and changing the objects of a request.
#pragma once

#include "runtime/embedded/chat/template/vm.h"

static inline bool is_given(Value value) { return value.type != VALUE_UNDEFINED; }

// Undefined if the key is missing or null.
Value member(Value dict, const char *name);

// A member that must be of one type if it is there at all.
Value typed_member(Vm *vm, Value dict, const char *name, ValueType type);

// Lays the failures that follow on this key of the request, or with NULL on none.
static inline void blame(Vm *vm, const char *key) {
  if (!vm->status) vm->key = key;
}

// `member` and `typed_member` for the request's own keys, which they blame.
Value read_key(Vm *vm, Value body, const char *name);
Value typed_key(Vm *vm, Value body, const char *name, ValueType type);

// Both leave `*dict` a changed copy.
void put_member(Vm *vm, Value *dict, const char *name, Value value);
void remove_member(Vm *vm, Value *dict, const char *name);

// A dict with one member.
Value dict_of(Vm *vm, const char *name, Value value);
Value list_of(Vm *vm, Value item);

Value dict_merged(Vm *vm, Value first, Value second);
Value without_nulls(Vm *vm, Value dict);
