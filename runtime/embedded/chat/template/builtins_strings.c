// String methods and filters.
#include "runtime/embedded/chat/template/builtins.h"
#include "runtime/embedded/chat/template/print.h"

Value builtin_string(Vm *vm, const Value *args) { return value_to_string(vm, args[0]); }

Value builtin_concatenate(Vm *vm, const Value *args) {
  Value strings[2];
  for (int i = 0; i < 2; i++) strings[i] = value_to_string(vm, args[i]);
  return builtin_add(vm, strings);
}

Value builtin_join(Vm *vm, const Value *args) {
  Value list = value_to_list(vm, args[0]);
  Writer out = {0};
  for (uint32_t i = 0; i < list.count && vm_spend(vm, 1); i++) {
    if (i) write_value(vm, &out, args[1]);
    write_value(vm, &out, list.items[i]);
  }
  return written_string(vm, &out);
}

static bool is_space_at(Value string, uint32_t at) { return chat_is_space(code_of(string.chars[at])); }

// Both push the parts. A negative `splits` sets no limit.
static void split_at_spaces(Vm *vm, Value string, int64_t splits) {
  for (uint32_t at = 0;; splits -= splits > 0) {
    while (at < string.count && is_space_at(string, at)) at++;
    if (at == string.count) return;
    uint32_t begin = at;
    while (at < string.count && (splits == 0 || !is_space_at(string, at))) at++;
    vm_push(vm, string_slice(string, begin, at));
  }
}

static void split_at_separator(Vm *vm, Value string, Value separator, int64_t splits) {
  uint32_t begin = 0;
  for (; splits != 0; splits -= splits > 0) {
    int64_t end = string_find(vm, string, separator, begin);
    if (end < 0) break;
    vm_push(vm, string_slice(string, begin, (uint32_t)end));
    begin = (uint32_t)end + separator.count;
  }
  vm_push(vm, string_slice(string, begin, string.count));
}

// Also pays for one pass over the string.
static bool expect_string(Vm *vm, Value value) {
  return value_expect(vm, value, VALUE_STRING) && vm_spend(vm, value.count);
}

Value builtin_split(Vm *vm, const Value *args) {
  if (!expect_string(vm, args[0]) || !value_expect(vm, args[2], VALUE_INTEGER)) return value_undefined();
  uint32_t base = vm->height;
  if (args[1].type == VALUE_NONE) {
    split_at_spaces(vm, args[0], args[2].integer);
  } else if (value_expect(vm, args[1], VALUE_STRING)) {
    if (!args[1].count) return vm_reject(vm, "the separator is empty");
    split_at_separator(vm, args[0], args[1], args[2].integer);
  }
  return vm_collect(vm, VALUE_LIST, base);
}

static bool ends_line(uint32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

Value builtin_split_lines(Vm *vm, const Value *args) {
  Value string = args[0];
  if (!expect_string(vm, string)) return value_undefined();
  uint32_t base = vm->height;
  for (uint32_t at = 0; at < string.count; at++) {
    uint32_t begin = at;
    while (at < string.count && !ends_line(code_of(string.chars[at]))) at++;
    vm_push(vm, string_slice(string, begin, at));
    if (at + 1 < string.count && string_is(string_slice(string, at, at + 2), "\r\n")) at++;
  }
  return vm_collect(vm, VALUE_LIST, base);
}

// A set of none stands for the spaces.
static bool is_one_of(Vm *vm, Value string, uint32_t at, Value set) {
  if (set.type == VALUE_NONE) return vm_spend(vm, 1) && is_space_at(string, at);
  return string_find(vm, set, string_slice(string, at, at + 1), 0) >= 0;
}

Value builtin_strip(Vm *vm, const Value *args) {
  Value string = args[0], set = args[1];
  if (set.type != VALUE_NONE) value_expect(vm, set, VALUE_STRING);
  if (!value_expect(vm, string, VALUE_STRING)) return value_undefined();
  uint32_t begin = 0, end = string.count;
  while (value_is_true(args[2]) && begin < end && is_one_of(vm, string, begin, set)) begin++;
  while (value_is_true(args[3]) && begin < end && is_one_of(vm, string, end - 1, set)) end--;
  return string_slice(string, begin, end);
}

Value builtin_find(Vm *vm, const Value *args) {
  if (!value_expect(vm, args[0], VALUE_STRING) || !value_expect(vm, args[1], VALUE_STRING))
    return value_undefined();
  return value_integer(string_find(vm, args[0], args[1], 0));
}

Value builtin_has_affix(Vm *vm, const Value *args) {
  Value string = args[0];
  bool several = args[1].type == VALUE_TUPLE;
  const Value *affixes = several ? args[1].items : &args[1];
  uint32_t count = several ? args[1].count : 1;
  if (!value_expect(vm, string, VALUE_STRING)) return value_undefined();
  for (uint32_t i = 0; i < count && value_expect(vm, affixes[i], VALUE_STRING) && vm_spend(vm, 1); i++) {
    if (affixes[i].count > string.count) continue;
    uint32_t begin = value_is_true(args[2]) ? string.count - affixes[i].count : 0;
    if (value_equal(vm, string_slice(string, begin, begin + affixes[i].count), affixes[i]))
      return value_boolean(true);
  }
  return value_boolean(false);
}

// Only ASCII letters change: Unicode's tables would be larger than the whole library.
Value builtin_change_case(Vm *vm, const Value *args) {
  enum { LOWER_CASE = 'a' - 'A' };
  Value breaks = args[3]; // besides spaces; with none, whatever is not a letter
  if (breaks.type != VALUE_NONE) value_expect(vm, breaks, VALUE_STRING);
  if (!value_expect(vm, args[0], VALUE_STRING)) return value_undefined();
  Writer out = {0};
  bool in_word = false;
  for (uint32_t i = 0; i < args[0].count; i++) {
    Char c = args[0].chars[i];
    uint32_t lower = code_of(c) | LOWER_CASE;
    bool letter = lower >= 'a' && lower <= 'z';
    if (letter) c = value_is_true(args[in_word ? 2 : 1]) ? c & ~(Char)LOWER_CASE : c | LOWER_CASE;
    write_char(vm, &out, c);
    in_word =
        breaks.type == VALUE_NONE ? letter : !is_space_at(args[0], i) && !is_one_of(vm, args[0], i, breaks);
  }
  return written_string(vm, &out);
}

Value builtin_to_json(Vm *vm, const Value *args) {
  JsonStyle style = {
      .ensure_ascii = value_is_true(args[1]), .indent = args[2], .sort_keys = value_is_true(args[4])};
  if (is_integral(style.indent))
    style.indent = builtin_multiply(vm, (Value[]){string_from_ascii(vm, " "), style.indent});
  if (style.indent.type != VALUE_NONE) value_expect(vm, style.indent, VALUE_STRING);

  if (args[3].type == VALUE_NONE) {
    style.item_separator = string_from_ascii(vm, style.indent.type == VALUE_NONE ? ", " : ",");
    style.key_separator = string_from_ascii(vm, ": ");
  } else if (is_array(args[3]) && args[3].count == 2) {
    style.item_separator = value_to_string(vm, args[3].items[0]);
    style.key_separator = value_to_string(vm, args[3].items[1]);
  } else {
    return value_mismatch(vm, args[3], "a pair of separators");
  }
  Writer out = {0};
  write_json(vm, &out, args[0], &style);
  return written_string(vm, &out);
}

Value builtin_raise(Vm *vm, const Value *args) {
  const char *message = string_to_utf8(vm, value_to_string(vm, args[0]), NULL);
  vm->line = 0;
  return vm_reject(vm, "the chat template rejects the conversation: %s", message);
}
