// What can be done with any value. The rules are Python's, and Jinja's for undefined.
#pragma once

#include "runtime/embedded/chat/template/vm.h"

static inline Value value_undefined(void) { return (Value){.type = VALUE_UNDEFINED}; }
static inline Value value_none(void) { return (Value){.type = VALUE_NONE}; }
static inline Value value_boolean(bool b) { return (Value){.type = VALUE_BOOLEAN, .integer = b}; }
static inline Value value_integer(int64_t i) { return (Value){.type = VALUE_INTEGER, .integer = i}; }
static inline Value value_float(double real) { return (Value){.type = VALUE_FLOAT, .real = real}; }

static inline bool is_integral(Value v) { return v.type == VALUE_BOOLEAN || v.type == VALUE_INTEGER; }
static inline bool is_number(Value v) { return is_integral(v) || v.type == VALUE_FLOAT; }
static inline bool is_array(Value v) { return v.type == VALUE_LIST || v.type == VALUE_TUPLE; }
static inline double real_of(Value v) { return v.type == VALUE_FLOAT ? v.real : (double)v.integer; }

// Fails because `value` is not the `wanted` kind of thing, such as "a string".
Value value_mismatch(Vm *vm, Value value, const char *wanted);

// Whether the value has the type. Fails if not.
bool value_expect(Vm *vm, Value value, ValueType type);

bool value_is_true(Value value);
bool value_equal(Vm *vm, Value a, Value b);
bool value_less(Vm *vm, Value a, Value b);

// The items that a loop over the value would visit. After a failure it has none.
Value value_to_list(Vm *vm, Value value);

// Both return the key's value, or NULL if `dict` lacks the key or is no dict.
Value *dict_find(Vm *vm, Value dict, Value key);
Value *dict_member(Value dict, const char *name);

// A copy of the dict that has this entry.
Value dict_with(Vm *vm, Value dict, Value key, Value value);

// Stably sorts a copy of a list by a list of as many keys.
Value list_sort(Vm *vm, Value list, Value keys, bool descending);
