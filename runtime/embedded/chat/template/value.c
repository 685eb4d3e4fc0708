#include "runtime/embedded/chat/template/value.h"

#include "runtime/embedded/chat/template/text.h"

static const char type_names[][16] = VALUE_TYPE_NAMES;

Value value_mismatch(Vm *vm, Value value, const char *wanted) {
  if (value.type == VALUE_UNDEFINED && value.count)
    return vm_reject(vm, "'%s' is undefined", string_to_utf8(vm, value, NULL));
  return vm_reject(vm, "expected %s, found %s", wanted, type_names[value.type]);
}

bool value_expect(Vm *vm, Value value, ValueType type) {
  if (value.type != type) value_mismatch(vm, value, type_names[type]);
  return !vm->status;
}

bool value_is_true(Value value) {
  switch (value.type) {
  case VALUE_UNDEFINED:
  case VALUE_NONE: return false;
  case VALUE_BOOLEAN:
  case VALUE_INTEGER: return value.integer != 0;
  case VALUE_FLOAT: return value.real != 0;
  case VALUE_STRING:
  case VALUE_LIST:
  case VALUE_TUPLE:
  case VALUE_DICT: return value.count != 0;
  default: return true;
  }
}

// How many characters the strings have in common at their start.
static uint32_t common_prefix(Vm *vm, Value a, Value b) {
  uint32_t i = 0;
  while (i < a.count && i < b.count && code_of(a.chars[i]) == code_of(b.chars[i])) i++;
  vm_spend(vm, i);
  return i;
}

static bool equal(Vm *vm, Value a, Value b, unsigned depth);

static Value *find(Vm *vm, Value dict, Value key, unsigned depth) {
  if (dict.type != VALUE_DICT) return NULL;
  for (uint32_t i = 0; i < dict.count && !vm->status; i += 2)
    if (equal(vm, dict.items[i], key, depth)) return &dict.items[i + 1];
  return NULL;
}

static bool equal(Vm *vm, Value a, Value b, unsigned depth) {
  if (!vm_descend(vm, depth)) return false;
  if (is_integral(a) && is_integral(b)) return a.integer == b.integer;
  if (is_number(a) && is_number(b)) return real_of(a) == real_of(b);
  if (a.type != b.type) return false;
  if (a.type == VALUE_UNDEFINED || a.type == VALUE_NONE) return true;
  if (a.count != b.count) return false;

  switch (a.type) {
  case VALUE_STRING:
  case VALUE_HUGE_INTEGER: return common_prefix(vm, a, b) == a.count;
  case VALUE_LIST:
  case VALUE_TUPLE:
    for (uint32_t i = 0; i < a.count; i++)
      if (!equal(vm, a.items[i], b.items[i], depth + 1)) return false;
    return true;
  case VALUE_DICT:
    for (uint32_t i = 0; i < a.count; i += 2) {
      const Value *other = find(vm, b, a.items[i], depth + 1);
      if (!other || !equal(vm, a.items[i + 1], *other, depth + 1)) return false;
    }
    return true;
  default: return a.items == b.items;
  }
}

bool value_equal(Vm *vm, Value a, Value b) { return equal(vm, a, b, 0); }

static bool less(Vm *vm, Value a, Value b, unsigned depth) {
  if (!vm_descend(vm, depth)) return false;
  if (is_integral(a) && is_integral(b)) return a.integer < b.integer;
  if (is_number(a) && is_number(b)) return real_of(a) < real_of(b);
  if (a.type == VALUE_STRING && b.type == VALUE_STRING) {
    uint32_t i = common_prefix(vm, a, b);
    return i < b.count && (i == a.count || code_of(a.chars[i]) < code_of(b.chars[i]));
  }
  if (is_array(a) && a.type == b.type) {
    for (uint32_t i = 0; i < a.count && i < b.count; i++)
      if (!equal(vm, a.items[i], b.items[i], depth + 1)) return less(vm, a.items[i], b.items[i], depth + 1);
    return a.count < b.count;
  }
  vm_reject(vm, "cannot compare %s with %s", type_names[a.type], type_names[b.type]);
  return false;
}

bool value_less(Vm *vm, Value a, Value b) { return less(vm, a, b, 0); }

Value value_to_list(Vm *vm, Value value) {
  uint32_t base = vm->height;
  switch (value.type) {
  case VALUE_LIST:
  case VALUE_TUPLE:
  case VALUE_GENERATOR: value.type = VALUE_LIST; return value;
  case VALUE_STRING:
    for (uint32_t i = 0; i < value.count; i++) vm_push(vm, string_slice(value, i, i + 1));
    break;
  case VALUE_DICT:
    for (uint32_t i = 0; i < value.count; i += 2) vm_push(vm, value.items[i]);
    break;
  case VALUE_UNDEFINED: break;
  default: return value_mismatch(vm, value, "something to loop over");
  }
  return vm_collect(vm, VALUE_LIST, base);
}

Value *dict_find(Vm *vm, Value dict, Value key) { return find(vm, dict, key, 0); }

Value *dict_member(Value dict, const char *name) {
  if (dict.type != VALUE_DICT) return NULL;
  for (uint32_t i = 0; i < dict.count; i += 2)
    if (string_is(dict.items[i], name)) return &dict.items[i + 1];
  return NULL;
}

Value dict_with(Vm *vm, Value dict, Value key, Value value) {
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < dict.count; i++) vm_push(vm, dict.items[i]);
  vm_push(vm, key);
  vm_push(vm, value);
  return vm_collect(vm, VALUE_DICT, base);
}

// An insertion sort: templates sort a tool's parameters, not thousands of items.
Value list_sort(Vm *vm, Value list, Value keys, bool descending) {
  uint32_t *order = vm_allocate(vm, list.count, sizeof *order);
  if (!order) return value_undefined();
  for (uint32_t next = 0; next < list.count; next++) {
    uint32_t place = next;
    for (; place > 0; place--) {
      Value key = keys.items[next], before = keys.items[order[place - 1]];
      if (!(descending ? value_less(vm, before, key) : value_less(vm, key, before))) break;
      order[place] = order[place - 1];
    }
    order[place] = next;
  }
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < list.count; i++) vm_push(vm, list.items[order[i]]);
  return vm_collect(vm, VALUE_LIST, base);
}
