#include "runtime/embedded/chat/template/members.h"

#include "runtime/embedded/chat/template/text.h"

Value member(Value dict, const char *name) {
  const Value *value = dict_member(dict, name);
  return value && value->type != VALUE_NONE ? *value : value_undefined();
}

Value typed_member(Vm *vm, Value dict, const char *name, ValueType type) {
  Value value = member(dict, name);
  if (!is_given(value) || value.type == type) return value;
  const char *wanted = type == VALUE_LIST ? "an array" : "an object";
  if (type == VALUE_BOOLEAN) wanted = "true or false";
  if (type == VALUE_STRING) wanted = "a string";
  return vm_reject(vm, "the request's \"%s\" must be %s", name, wanted);
}

Value read_key(Vm *vm, Value body, const char *name) {
  blame(vm, name);
  return member(body, name);
}

Value typed_key(Vm *vm, Value body, const char *name, ValueType type) {
  blame(vm, name);
  return typed_member(vm, body, name, type);
}

void put_member(Vm *vm, Value *dict, const char *name, Value value) {
  *dict = dict_with(vm, *dict, string_from_ascii(vm, name), value);
}

// Without the member of that name, or for NULL without those that are null.
static Value filtered(Vm *vm, Value dict, const char *name) {
  if (dict.type != VALUE_DICT) return dict;
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < dict.count; i += 2) {
    if (name ? string_is(dict.items[i], name) : dict.items[i + 1].type == VALUE_NONE) continue;
    vm_push(vm, dict.items[i]);
    vm_push(vm, dict.items[i + 1]);
  }
  return vm_collect(vm, VALUE_DICT, base);
}

void remove_member(Vm *vm, Value *dict, const char *name) {
  if (dict_member(*dict, name)) *dict = filtered(vm, *dict, name);
}

Value without_nulls(Vm *vm, Value dict) { return filtered(vm, dict, NULL); }

Value dict_of(Vm *vm, const char *name, Value value) {
  Value dict = vm_collect(vm, VALUE_DICT, vm->height);
  put_member(vm, &dict, name, value);
  return dict;
}

Value list_of(Vm *vm, Value item) {
  uint32_t base = vm->height;
  vm_push(vm, item);
  return vm_collect(vm, VALUE_LIST, base);
}

Value dict_merged(Vm *vm, Value first, Value second) {
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < first.count; i++) vm_push(vm, first.items[i]);
  for (uint32_t i = 0; i < second.count; i++) vm_push(vm, second.items[i]);
  return vm_collect(vm, VALUE_DICT, base);
}
