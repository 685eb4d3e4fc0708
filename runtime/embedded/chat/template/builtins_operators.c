// Arithmetic, comparison and conversion to numbers.
#include "runtime/embedded/chat/template/builtins.h"
#include "runtime/embedded/chat/template/number.h"

#include <string.h>

static Value overflow(Vm *vm) { return vm_reject(vm, "an integer does not fit in 64 bits"); }

static bool expect_numbers(Vm *vm, const Value *args) {
  for (int i = 0; i < 2; i++)
    if (!is_number(args[i])) value_mismatch(vm, args[i], "a number");
  return !vm->status;
}

static bool both_integral(const Value *args) { return is_integral(args[0]) && is_integral(args[1]); }

static bool expect_integers(Vm *vm, const Value *args) {
  for (int i = 0; i < 2; i++)
    if (!is_integral(args[i])) value_mismatch(vm, args[i], "an integer");
  return !vm->status;
}

static bool is_sequence(Value value) { return value.type == VALUE_STRING || is_array(value); }

// `a`, `times` over, and then `b`, which is of the same type or is empty.
static Value build_sequence(Vm *vm, Value a, uint32_t times, Value b) {
  bool string = a.type == VALUE_STRING;
  size_t size = string ? sizeof(Char) : sizeof(Value);
  uint64_t count = (uint64_t)a.count * times + b.count;
  void *data = vm_allocate(vm, count, size);
  if (!data) return value_undefined();

  char *end = data;
  for (uint32_t i = 0; a.count && i < times; i++, end += a.count * size)
    memcpy(end, string ? (void *)a.chars : a.items, a.count * size);
  if (b.count) memcpy(end, string ? (void *)b.chars : b.items, b.count * size);
  if (string) return (Value){.type = a.type, .count = (uint32_t)count, .chars = data};
  return (Value){.type = a.type, .count = (uint32_t)count, .items = data};
}

Value builtin_add(Vm *vm, const Value *args) {
  if (is_sequence(args[0]))
    return value_expect(vm, args[1], args[0].type) ? build_sequence(vm, args[0], 1, args[1])
                                                   : value_undefined();
  if (!expect_numbers(vm, args)) return value_undefined();
  if (!both_integral(args)) return value_float(real_of(args[0]) + real_of(args[1]));
  int64_t sum = 0;
  return __builtin_add_overflow(args[0].integer, args[1].integer, &sum) ? overflow(vm) : value_integer(sum);
}

Value builtin_subtract(Vm *vm, const Value *args) {
  if (!expect_numbers(vm, args)) return value_undefined();
  if (!both_integral(args)) return value_float(real_of(args[0]) - real_of(args[1]));
  int64_t rest = 0;
  return __builtin_sub_overflow(args[0].integer, args[1].integer, &rest) ? overflow(vm) : value_integer(rest);
}

static Value repeat(Vm *vm, Value sequence, int64_t times) {
  if (times < 0) times = 0;
  return build_sequence(vm, sequence, times < UINT32_MAX ? (uint32_t)times : UINT32_MAX, value_undefined());
}

Value builtin_multiply(Vm *vm, const Value *args) {
  if (is_sequence(args[0]) && is_integral(args[1])) return repeat(vm, args[0], args[1].integer);
  if (is_sequence(args[1]) && is_integral(args[0])) return repeat(vm, args[1], args[0].integer);
  if (!expect_numbers(vm, args)) return value_undefined();
  if (!both_integral(args)) return value_float(real_of(args[0]) * real_of(args[1]));
  int64_t product = 0;
  if (__builtin_mul_overflow(args[0].integer, args[1].integer, &product)) return overflow(vm);
  return value_integer(product);
}

Value builtin_divide(Vm *vm, const Value *args) {
  if (!expect_numbers(vm, args)) return value_undefined();
  if (real_of(args[1]) == 0) return vm_reject(vm, "division by zero");
  return value_float(real_of(args[0]) / real_of(args[1]));
}

// Python rounds the quotient down, where C rounds it towards zero.
static Value divide_integers(Vm *vm, const Value *args, bool want_remainder) {
  if (!expect_integers(vm, args)) return value_undefined();
  int64_t a = args[0].integer, b = args[1].integer;
  if (b == 0) return vm_reject(vm, "division by zero");
  if (a == INT64_MIN && b == -1) return overflow(vm);
  bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  if (want_remainder) return value_integer(rounded_up ? a % b + b : a % b);
  return value_integer(rounded_up ? a / b - 1 : a / b);
}

Value builtin_floor_divide(Vm *vm, const Value *args) { return divide_integers(vm, args, false); }
Value builtin_modulo(Vm *vm, const Value *args) { return divide_integers(vm, args, true); }

Value builtin_power(Vm *vm, const Value *args) {
  if (!expect_integers(vm, args)) return value_undefined();
  if (args[1].integer < 0) return vm_reject(vm, "negative powers are not supported");
  int64_t result = 1;
  for (int64_t i = 0; i < args[1].integer && vm_spend(vm, 1); i++)
    if (__builtin_mul_overflow(result, args[0].integer, &result)) return overflow(vm);
  return value_integer(result);
}

Value builtin_number(Vm *vm, const Value *args) {
  if (args[0].type == VALUE_UNDEFINED) return value_mismatch(vm, args[0], "a number");
  Value number = args[0].type == VALUE_STRING ? number_from_string(vm, args[0]) : args[0];
  if (number.type == VALUE_HUGE_INTEGER) return overflow(vm);
  if (!is_number(number)) return value_undefined();
  if (value_is_true(args[1])) return value_float(real_of(number));
  if (is_integral(number)) return value_integer(number.integer);
  return number.real > -0x1p63 && number.real < 0x1p63 ? value_integer((int64_t)number.real) : overflow(vm);
}

Value builtin_negation(Vm *vm, const Value *args) {
  (void)vm;
  return value_boolean(!value_is_true(args[0]));
}

Value builtin_equal(Vm *vm, const Value *args) { return value_boolean(value_equal(vm, args[0], args[1])); }
Value builtin_less(Vm *vm, const Value *args) { return value_boolean(value_less(vm, args[0], args[1])); }
