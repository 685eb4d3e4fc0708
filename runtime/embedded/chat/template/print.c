#include "runtime/embedded/chat/template/print.h"

#include "runtime/embedded/chat/template/number.h"
#include "runtime/embedded/core/macros.h"

#include <math.h>
#include <string.h>

typedef struct {
  Vm *vm;
  Writer *out;
  const JsonStyle *json; // NULL for Python's repr()
} Printer;

// Python's str.isprintable, except that unassigned code points count as printable.
static bool is_printable(uint32_t code) {
  static const uint32_t hidden[][2] = {
      {0x0, 0x1F},        {0x7F, 0xA0},       {0xAD, 0xAD},       {0x600, 0x605},     {0x61C, 0x61C},
      {0x6DD, 0x6DD},     {0x70F, 0x70F},     {0x890, 0x891},     {0x8E2, 0x8E2},     {0x1680, 0x1680},
      {0x180E, 0x180E},   {0x2000, 0x200F},   {0x2028, 0x202F},   {0x205F, 0x206F},   {0x3000, 0x3000},
      {0xE000, 0xF8FF},   {0xFEFF, 0xFEFF},   {0xFFF0, 0xFFFB},   {0xFFFE, 0xFFFF},   {0x110BD, 0x110BD},
      {0x110CD, 0x110CD}, {0x13430, 0x1343F}, {0x1BCA0, 0x1BCA3}, {0x1D173, 0x1D17A}, {0xE0000, 0xE00FF},
      {0xE01F0, 0x10FFFF}};
  for (size_t i = 0; i < COUNT_OF(hidden) && hidden[i][0] <= code; i++)
    if (code <= hidden[i][1]) return false;
  return true;
}

static void print_numeric_escape(const Printer *p, uint32_t code) {
  if (code > 0xFFFF && p->json)
    write_format(p->vm, p->out, "\\u%04x\\u%04x", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
  else if (code > 0xFFFF)
    write_format(p->vm, p->out, "\\U%08x", code);
  else if (code > 0xFF || p->json)
    write_format(p->vm, p->out, "\\u%04x", code);
  else
    write_format(p->vm, p->out, "\\x%02x", code);
}

static void print_character(const Printer *p, uint32_t code, uint32_t quote) {
  const char *named = p->json ? "\n\r\t\b\f" : "\n\r\t";
  const char *name = code && code < ' ' ? strchr(named, (int)code) : NULL;
  bool literal = p->json ? code >= ' ' && !(p->json->ensure_ascii && code > '~') : is_printable(code);
  if (code == quote || code == '\\')
    write_format(p->vm, p->out, "\\%c", (int)code);
  else if (name)
    write_format(p->vm, p->out, "\\%c", "nrtbf"[name - named]);
  else if (literal)
    write_char(p->vm, p->out, code);
  else
    print_numeric_escape(p, code);
}

static bool has_character(Value string, uint32_t code) {
  for (uint32_t i = 0; i < string.count; i++)
    if (code_of(string.chars[i]) == code) return true;
  return false;
}

static void print_quoted(const Printer *p, Value string) {
  bool double_quoted = p->json || (has_character(string, '\'') && !has_character(string, '"'));
  uint32_t quote = double_quoted ? '"' : '\'';
  write_char(p->vm, p->out, quote);
  for (uint32_t i = 0; i < string.count && !p->vm->status; i++) {
    uint32_t begin = p->out->count;
    print_character(p, code_of(string.chars[i]), quote);
    for (uint32_t k = begin; k < p->out->count; k++) p->out->chars[k] |= string.chars[i] & CHAR_PLAIN;
  }
  write_char(p->vm, p->out, quote);
}

static void print_float(const Printer *p, double real) {
  if (isfinite(real))
    write_float(p->vm, p->out, real);
  else if (isnan(real))
    write_ascii(p->vm, p->out, p->json ? "NaN" : "nan");
  else
    write_format(p->vm, p->out, "%s%s", real < 0 ? "-" : "", p->json ? "Infinity" : "inf");
}

static void print(const Printer *p, Value value, unsigned depth);

static void print_line_break(const Printer *p, unsigned depth) {
  if (!p->json || p->json->indent.type != VALUE_STRING) return;
  write_char(p->vm, p->out, '\n');
  for (unsigned i = 0; i < depth; i++) write_string(p->vm, p->out, p->json->indent);
}

static void print_item_start(const Printer *p, uint32_t index, unsigned depth) {
  if (index && p->json) write_string(p->vm, p->out, p->json->item_separator);
  if (index && !p->json) write_ascii(p->vm, p->out, ", ");
  print_line_break(p, depth + 1);
}

static void print_array(const Printer *p, Value array, unsigned depth) {
  bool tuple = array.type == VALUE_TUPLE && !p->json;
  write_char(p->vm, p->out, tuple ? '(' : '[');
  for (uint32_t i = 0; i < array.count && !p->vm->status; i++) {
    print_item_start(p, i, depth);
    print(p, array.items[i], depth + 1);
  }
  if (tuple && array.count == 1) write_char(p->vm, p->out, ',');
  if (array.count) print_line_break(p, depth);
  write_char(p->vm, p->out, tuple ? ')' : ']');
}

static void print_key(const Printer *p, Value key, unsigned depth) {
  bool needs_quotes = p->json && key.type != VALUE_STRING;
  if (needs_quotes && !is_number(key) && key.type != VALUE_NONE) value_mismatch(p->vm, key, "a JSON key");
  if (needs_quotes) write_char(p->vm, p->out, '"');
  print(p, key, depth + 1);
  if (needs_quotes) write_char(p->vm, p->out, '"');
  if (p->json)
    write_string(p->vm, p->out, p->json->key_separator);
  else
    write_ascii(p->vm, p->out, ": ");
}

static void print_dict(const Printer *p, Value dict, unsigned depth) {
  Value keys = value_to_list(p->vm, dict);
  bool sorted = p->json && p->json->sort_keys;
  if (sorted) keys = list_sort(p->vm, keys, keys, false);
  write_char(p->vm, p->out, '{');
  for (uint32_t i = 0; i < keys.count && !p->vm->status; i++) {
    const Value *value = sorted ? dict_find(p->vm, dict, keys.items[i]) : &dict.items[2 * i + 1];
    print_item_start(p, i, depth);
    print_key(p, keys.items[i], depth);
    if (value) print(p, *value, depth + 1);
  }
  if (keys.count) print_line_break(p, depth);
  write_char(p->vm, p->out, '}');
}

static void print(const Printer *p, Value value, unsigned depth) {
  static const char booleans[2][2][6] = {{"False", "True"}, {"false", "true"}};
  if (!vm_descend(p->vm, depth)) return;
  switch (value.type) {
  case VALUE_NONE: write_ascii(p->vm, p->out, p->json ? "null" : "None"); break;
  case VALUE_BOOLEAN: write_ascii(p->vm, p->out, booleans[p->json != NULL][value.integer]); break;
  case VALUE_INTEGER: write_format(p->vm, p->out, "%lld", (long long)value.integer); break;
  case VALUE_HUGE_INTEGER: write_string(p->vm, p->out, value); break;
  case VALUE_FLOAT: print_float(p, value.real); break;
  case VALUE_STRING: print_quoted(p, value); break;
  case VALUE_LIST:
  case VALUE_TUPLE: print_array(p, value, depth); break;
  case VALUE_DICT: print_dict(p, value, depth); break;
  default:
    if (value.type == VALUE_UNDEFINED && !p->json)
      write_ascii(p->vm, p->out, "Undefined");
    else
      value_mismatch(p->vm, value, "something that can be printed");
  }
}

void write_value(Vm *vm, Writer *out, Value value) {
  if (value.type == VALUE_STRING)
    write_string(vm, out, value);
  else if (value.type != VALUE_UNDEFINED)
    print(&(Printer){.vm = vm, .out = out}, value, 0);
}

Value value_to_string(Vm *vm, Value value) {
  if (value.type == VALUE_STRING) return value;
  Writer out = {0};
  write_value(vm, &out, value);
  return written_string(vm, &out);
}

void write_json(Vm *vm, Writer *out, Value value, const JsonStyle *style) {
  print(&(Printer){.vm = vm, .out = out, .json = style}, value, 0);
}
