#include "runtime/embedded/chat/template/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void write_string(Vm *vm, Writer *out, Value string) {
  if (!string.count || !vm_spend(vm, string.count)) return;
  Char *chars = vm_reserve(vm, out->chars, out->count, string.count, &out->capacity, sizeof *chars);
  if (!chars) return;
  memcpy(chars + out->count, string.chars, string.count * sizeof *chars);
  out->chars = chars;
  out->count += string.count;
}

void write_char(Vm *vm, Writer *out, Char c) {
  write_string(vm, out, (Value){.type = VALUE_STRING, .count = 1, .chars = &c});
}

void write_ascii(Vm *vm, Writer *out, const char *text) {
  for (; *text; text++) write_char(vm, out, (uint8_t)*text);
}

void write_format(Vm *vm, Writer *out, const char *format, ...) {
  char text[64];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  write_ascii(vm, out, text);
}

Value written_string(Vm *vm, const Writer *out) {
  Char *chars = out->chars ? out->chars : vm_allocate(vm, 0, sizeof *chars);
  return chars ? (Value){.type = VALUE_STRING, .count = out->count, .chars = chars} : value_undefined();
}

Value string_from_utf8(Vm *vm, const char *text, size_t size) {
  Value string = {.type = VALUE_STRING, .chars = vm_allocate(vm, size, sizeof(Char))};
  if (!string.chars) return value_undefined();
  for (size_t at = 0; at < size;) {
    size_t length = utf8_decode(text + at, size - at, &string.chars[string.count++]);
    if (!length) return value_undefined();
    at += length;
  }
  return string;
}

Value string_from_ascii(Vm *vm, const char *text) { return string_from_utf8(vm, text, strlen(text)); }

const char *string_to_utf8(Vm *vm, Value string, size_t *size) {
  if (size) *size = 0;
  char *text = vm_allocate(vm, (uint64_t)string.count + 1, UTF8_MAX_SIZE);
  if (!text) return "";
  size_t used = 0;
  for (uint32_t i = 0; i < string.count; i++) used += utf8_encode(code_of(string.chars[i]), text + used);
  text[used] = '\0';
  if (size) *size = used;
  return text;
}

bool string_is(Value value, const char *text) {
  if (value.type != VALUE_STRING || value.count != strlen(text)) return false;
  for (uint32_t i = 0; i < value.count; i++)
    if (code_of(value.chars[i]) != (uint8_t)text[i]) return false;
  return true;
}

int64_t string_find(Vm *vm, Value string, Value part, uint32_t start) {
  for (uint32_t at = start; at + part.count <= string.count; at++) {
    uint32_t same = 0;
    while (same < part.count && code_of(string.chars[at + same]) == code_of(part.chars[same])) same++;
    if (!vm_spend(vm, same + 1)) break;
    if (same == part.count) return at;
  }
  return -1;
}
