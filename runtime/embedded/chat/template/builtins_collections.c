// Lists, dicts, namespaces and loops.
#include "runtime/embedded/chat/template/builtins.h"
#include "runtime/embedded/chat/template/number.h"

static bool list_contains(Vm *vm, const Value *items, uint32_t count, Value wanted) {
  for (uint32_t i = 0; i < count && !vm->status; i++)
    if (value_equal(vm, items[i], wanted)) return true;
  return false;
}

Value builtin_contains(Vm *vm, const Value *args) {
  if (args[0].type == VALUE_DICT) return value_boolean(dict_find(vm, args[0], args[1]) != NULL);
  if (args[0].type == VALUE_STRING)
    return value_boolean(value_expect(vm, args[1], VALUE_STRING) &&
                         string_find(vm, args[0], args[1], 0) >= 0);
  Value list = value_to_list(vm, args[0]);
  return value_boolean(list_contains(vm, list.items, list.count, args[1]));
}

static Value loop_attribute(Value loop, Value name) {
  Value list = *loop.items;
  int64_t index = loop.count;
  if (string_is(name, "index")) return value_integer(index);
  if (string_is(name, "index0")) return value_integer(index - 1);
  if (string_is(name, "first")) return value_boolean(index == 1);
  if (string_is(name, "last")) return value_boolean(index == list.count);
  if (string_is(name, "length")) return value_integer(list.count);
  if (string_is(name, "revindex")) return value_integer(list.count - index + 1);
  if (string_is(name, "revindex0")) return value_integer(list.count - index);
  if (string_is(name, "depth")) return value_integer(1);
  if (string_is(name, "depth0")) return value_integer(0);
  if (string_is(name, "previtem") && index > 1) return list.items[index - 2];
  if (string_is(name, "nextitem") && index < list.count) return list.items[index];
  return value_undefined();
}

static Value get(Vm *vm, Value container, Value key) {
  if (container.type == VALUE_UNDEFINED) return value_mismatch(vm, container, "something to look into");
  if (container.type == VALUE_LOOP) return loop_attribute(container, key);
  if (container.type == VALUE_NAMESPACE) container = *container.items;

  const Value *entry = dict_find(vm, container, key);
  if (entry) return *entry;
  if (is_integral(key) && (is_array(container) || container.type == VALUE_STRING)) {
    int64_t index = key.integer < 0 ? key.integer + container.count : key.integer;
    if (index < 0 || index >= container.count) return value_undefined();
    if (is_array(container)) return container.items[index];
    return string_slice(container, (uint32_t)index, (uint32_t)index + 1);
  }
  if (key.type != VALUE_STRING) return value_undefined();
  key.type = VALUE_UNDEFINED; // keeps the name, for errors
  return key;
}

Value builtin_get(Vm *vm, const Value *args) { return get(vm, args[0], args[1]); }

Value builtin_get_path(Vm *vm, const Value *args) {
  Value value = args[0], path = args[1];
  if (path.type == VALUE_NONE) return value;
  if (path.type != VALUE_STRING) return get(vm, value, path);
  for (uint32_t begin = 0, end = 0; end <= path.count && vm_spend(vm, 1); end++) {
    if (end < path.count && code_of(path.chars[end]) != '.') continue;
    Value name = string_slice(path, begin, end);
    Value index = name.count && is_digit(code_of(name.chars[0])) ? number_from_string(vm, name) : name;
    value = get(vm, value, index.type == VALUE_INTEGER ? index : name);
    begin = end + 1;
  }
  return value;
}

Value builtin_set(Vm *vm, const Value *args) {
  if (!value_expect(vm, args[0], VALUE_NAMESPACE)) return value_undefined();
  Value *dict = args[0].items;
  Value *entry = dict_find(vm, *dict, args[1]);
  if (entry)
    *entry = args[2];
  else
    *dict = dict_with(vm, *dict, args[1], args[2]);
  return value_none();
}

static int64_t clamp(int64_t value, int64_t low, int64_t high) {
  if (value < low) return low;
  return value > high ? high : value;
}

static int64_t slice_bound(Value bound, int64_t count, int64_t step, bool is_start) {
  int64_t low = step > 0 ? 0 : -1, high = step > 0 ? count : count - 1;
  if (bound.type == VALUE_NONE) return (step > 0) == is_start ? low : high;
  return clamp(bound.integer < 0 ? bound.integer + count : bound.integer, low, high);
}

Value builtin_slice(Vm *vm, const Value *args) {
  Value whole = args[0];
  bool string = whole.type == VALUE_STRING;
  if (!string && !is_array(whole)) return value_mismatch(vm, whole, "a string or a list");
  for (int i = 1; i <= 3; i++)
    if (args[i].type != VALUE_NONE && !is_integral(args[i])) return value_mismatch(vm, args[i], "an integer");
  int64_t step = args[3].type == VALUE_NONE ? 1 : clamp(args[3].integer, INT32_MIN, INT32_MAX);
  if (step == 0) return vm_reject(vm, "a slice's step cannot be zero");
  int64_t start = slice_bound(args[1], whole.count, step, true);
  int64_t stop = slice_bound(args[2], whole.count, step, false);

  if (step == 1) {
    if (stop < start) stop = start;
    if (string) return string_slice(whole, (uint32_t)start, (uint32_t)stop);
    return (Value){.type = whole.type, .count = (uint32_t)(stop - start), .items = whole.items + start};
  }
  Writer out = {0};
  uint32_t base = vm->height;
  for (int64_t i = start; step > 0 ? i < stop : i > stop; i += step) {
    if (string)
      write_char(vm, &out, whole.chars[i]);
    else
      vm_push(vm, whole.items[i]);
  }
  return string ? written_string(vm, &out) : vm_collect(vm, whole.type, base);
}

Value builtin_length(Vm *vm, const Value *args) {
  Value value = args[0];
  if (value.type == VALUE_UNDEFINED) return value_integer(0);
  if (value.type == VALUE_DICT) return value_integer(value.count / 2);
  if (value.type == VALUE_STRING || is_array(value)) return value_integer(value.count);
  return value_mismatch(vm, value, "something with a length");
}

Value builtin_list(Vm *vm, const Value *args) { return value_to_list(vm, args[0]); }

Value builtin_items(Vm *vm, const Value *args) {
  if (!value_expect(vm, args[0], VALUE_DICT)) return value_undefined();
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < args[0].count; i += 2)
    vm_push(vm, (Value){.type = VALUE_TUPLE, .count = 2, .items = args[0].items + i});
  return vm_collect(vm, VALUE_LIST, base);
}

Value builtin_range(Vm *vm, const Value *args) {
  for (int i = 0; i < 3; i++)
    if (!is_integral(args[i])) return value_mismatch(vm, args[i], "an integer");
  int64_t stop = args[1].integer, step = args[2].integer;
  if (step == 0) return vm_reject(vm, "a range's step cannot be zero");
  uint32_t base = vm->height;
  for (int64_t i = args[0].integer; (step > 0 ? i < stop : i > stop) && vm_spend(vm, 1);) {
    vm_push(vm, value_integer(i));
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return vm_collect(vm, VALUE_LIST, base);
}

static bool expect_list_and_keys(Vm *vm, const Value *args) {
  if (args[0].type != VALUE_LIST || args[1].type != VALUE_LIST || args[0].count != args[1].count)
    vm_damaged(vm);
  return !vm->status;
}

Value builtin_sort(Vm *vm, const Value *args) {
  if (!expect_list_and_keys(vm, args)) return value_undefined();
  return list_sort(vm, args[0], args[1], value_is_true(args[2]));
}

Value builtin_unique(Vm *vm, const Value *args) {
  if (!expect_list_and_keys(vm, args)) return value_undefined();
  const Value *keys = args[1].items;
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < args[0].count; i++)
    if (!list_contains(vm, keys, i, keys[i])) vm_push(vm, args[0].items[i]);
  return vm_collect(vm, VALUE_GENERATOR, base);
}

static Value wrap(Vm *vm, ValueType type, Value inner) {
  Value *box = vm_allocate(vm, 1, sizeof *box);
  if (!box) return value_undefined();
  *box = inner;
  return (Value){.type = type, .items = box};
}

Value builtin_namespace(Vm *vm, const Value *args) {
  if (!value_expect(vm, args[0], VALUE_DICT)) return value_undefined();
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < args[0].count; i++) vm_push(vm, args[0].items[i]);
  return wrap(vm, VALUE_NAMESPACE, vm_collect(vm, VALUE_DICT, base));
}

Value builtin_loop(Vm *vm, const Value *args) { return wrap(vm, VALUE_LOOP, value_to_list(vm, args[0])); }
