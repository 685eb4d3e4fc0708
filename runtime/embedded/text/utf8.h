// UTF-8, for the tokenizer, the chat library and the compiler.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { UTF8_MAX_SIZE = 4 };

static inline bool utf8_is_continuation(uint8_t byte) { return (byte & 0xC0) == 0x80; }

// Whether UTF-8 can hold it.
static inline bool is_scalar_value(uint32_t code) {
  return code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF);
}

static inline size_t utf8_length(uint32_t code) {
  return 1 + (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
}

// Reads the character that starts `size` bytes of text, and returns its length; 0 if it is not UTF-8. It
// reads no further than a NUL.
static inline size_t utf8_decode(const char *text, size_t size, uint32_t *code) {
  if (!size) return 0;
  uint8_t lead = (uint8_t)text[0];
  *code = lead;
  if (lead < 0x80) return 1;
  size_t length = 2 + (size_t)(lead >= 0xE0) + (lead >= 0xF0);
  if (lead < 0xC0 || lead >= 0xF8 || length > size) return 0;
  *code &= 0x7FU >> length;
  for (size_t i = 1; i < length; i++) {
    if (!utf8_is_continuation((uint8_t)text[i])) return 0;
    *code = *code << 6 | (text[i] & 0x3F);
  }
  return utf8_length(*code) == length && is_scalar_value(*code) ? length : 0;
}

// Writes the character, and returns its length.
static inline size_t utf8_encode(uint32_t code, char *text) {
  size_t length = utf8_length(code);
  for (size_t i = length - 1; i > 0; i--, code >>= 6) text[i] = (char)(0x80 | (code & 0x3F));
  text[0] = (char)(length == 1 ? code : 0xFF00U >> length | code);
  return length;
}
