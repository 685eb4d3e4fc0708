// Characters as the template compiler and the VM both see them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { UTF8_MAX_SIZE = 4 };

// Reads the character that starts `size` bytes of text, and returns its length; 0 if it is not UTF-8.
size_t chat_utf8_decode(const char *text, size_t size, uint32_t *code);

// Writes the character, and returns its length.
size_t chat_utf8_encode(uint32_t code, char *text);

// Whether UTF-8 can hold it.
static inline bool is_scalar_value(uint32_t code) {
  return code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF);
}

// Python's str.isspace.
bool chat_is_space(uint32_t code);

static inline bool is_digit(uint32_t code) { return code >= '0' && code <= '9'; }

// 16 if it is no hexadecimal digit.
static inline uint32_t hex_digit_value(uint32_t code) {
  if (is_digit(code)) return code - '0';
  if (code >= 'a' && code <= 'f') return code - 'a' + 10;
  return code >= 'A' && code <= 'F' ? code - 'A' + 10 : 16;
}
