// Making and reading strings.
#pragma once

#include "runtime/embedded/chat/template/characters.h"
#include "runtime/embedded/chat/template/value.h"

// A string being written. Zero-initialize to start.
typedef struct {
  Char *chars;
  uint32_t count, capacity;
} Writer;

void write_char(Vm *vm, Writer *out, Char c);
void write_string(Vm *vm, Writer *out, Value string);
void write_ascii(Vm *vm, Writer *out, const char *text);
void write_format(Vm *vm, Writer *out, const char *format, ...) __attribute__((format(printf, 3, 4)));
Value written_string(Vm *vm, const Writer *out);

// Undefined, with no failure recorded, if the text is not UTF-8.
Value string_from_utf8(Vm *vm, const char *text, size_t size);
Value string_from_ascii(Vm *vm, const char *text);

// Ends in a NUL, and is empty after a failure. `size` may be NULL.
const char *string_to_utf8(Vm *vm, Value string, size_t *size);

// Whether the value is a string, and equals the ASCII text.
bool string_is(Value value, const char *text);

// The first place from `start` on where `part` occurs, or -1.
int64_t string_find(Vm *vm, Value string, Value part, uint32_t start);

static inline Value string_slice(Value string, uint32_t begin, uint32_t end) {
  return (Value){.type = VALUE_STRING, .count = end - begin, .chars = string.chars + begin};
}
