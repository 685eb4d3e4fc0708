// Characters as the template compiler and the VM both see them.
#pragma once

#include "runtime/embedded/text/utf8.h"

// Python's str.isspace.
static inline bool chat_is_space(uint32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  return code == 0x85 || code == 0xA0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200A) ||
         code == 0x2028 || code == 0x2029 || code == 0x202F || code == 0x205F || code == 0x3000;
}

static inline bool is_digit(uint32_t code) { return code >= '0' && code <= '9'; }

// 16 if it is no hexadecimal digit.
static inline uint32_t hex_digit_value(uint32_t code) {
  if (is_digit(code)) return code - '0';
  if (code >= 'a' && code <= 'f') return code - 'a' + 10;
  return code >= 'A' && code <= 'F' ? code - 'A' + 10 : 16;
}
