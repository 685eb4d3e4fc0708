#include "runtime/embedded/chat/completion/emit.h"

#include <stdarg.h>
#include <stdio.h>

size_t valid_utf8_size(const char *text, size_t size) {
  size_t at = 0;
  uint32_t code;
  for (size_t length; at < size && (length = utf8_decode(text + at, size - at, &code));) at += length;
  return at;
}

static void add_text(Vm *vm, Buffer *json, const char *text, size_t size) {
  for (size_t at = 0; at < size; at++) {
    size_t valid = valid_utf8_size(text + at, size - at);
    if (valid) buffer_add_escaped(vm, json, text + at, valid);
    at += valid;
    if (at < size) buffer_add_text(vm, json, "\uFFFD");
  }
}

// printf's decimal point depends on the app's locale.
static void add_real(Vm *vm, Buffer *json, double real) {
  enum { BILLION = 1000000000 };
  double size = real < 0 ? -real : real;
  unsigned long long parts = (unsigned long long)((size < BILLION ? size : BILLION) * BILLION);
  char text[32];
  (void)snprintf(text, sizeof text, "%s%llu.%09llu", real < 0 ? "-" : "", parts / BILLION, parts % BILLION);
  buffer_add_text(vm, json, text);
}

void emit(Vm *vm, Buffer *json, const char *pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  for (; *pattern; pattern++) {
    if (*pattern != '%') {
      buffer_add(vm, json, *pattern == '\'' ? "\"" : pattern, 1);
    } else if (*++pattern == 's') {
      buffer_add_text(vm, json, va_arg(arguments, const char *));
    } else if (*pattern == 'b') {
      const Buffer *buffer = va_arg(arguments, Buffer *);
      buffer_add(vm, json, text_of(buffer), buffer->size);
    } else if (*pattern == 't') {
      const char *text = va_arg(arguments, const char *);
      add_text(vm, json, text, va_arg(arguments, size_t));
    } else if (*pattern == 'u') {
      char text[16];
      (void)snprintf(text, sizeof text, "%u", va_arg(arguments, uint32_t));
      buffer_add_text(vm, json, text);
    } else {
      add_real(vm, json, va_arg(arguments, double));
    }
  }
  va_end(arguments);
}
