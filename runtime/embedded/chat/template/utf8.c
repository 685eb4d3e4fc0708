#include "runtime/embedded/chat/template/utf8.h"

// By the length of a character's encoding.
static const uint32_t smallest_code[] = {0, 0, 0x80, 0x800, 0x10000};
static const uint8_t lead_bits[] = {0, 0, 0xC0, 0xE0, 0xF0};

size_t chat_utf8_decode(const char *text, size_t size, uint32_t *code) {
  if (!size) return 0;
  uint8_t lead = (uint8_t)text[0];
  size_t length = 1;
  while (length < UTF8_MAX_SIZE && lead >= lead_bits[length + 1]) length++;
  if (length > size || (length == 1 && lead >= 0x80)) return 0;

  *code = lead - lead_bits[length];
  for (size_t i = 1; i < length; i++) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    *code = *code << 6 | (text[i] & 0x3F);
  }
  return *code >= smallest_code[length] && is_scalar_value(*code) ? length : 0;
}

size_t chat_utf8_encode(uint32_t code, char *text) {
  size_t length = 1;
  while (length < UTF8_MAX_SIZE && code >= smallest_code[length + 1]) length++;
  for (size_t i = length - 1; i > 0; i--, code >>= 6) text[i] = (char)(0x80 | (code & 0x3F));
  text[0] = (char)(lead_bits[length] | code);
  return length;
}

bool chat_is_space(uint32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  return code == 0x85 || code == 0xA0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200A) ||
         code == 0x2028 || code == 0x2029 || code == 0x202F || code == 0x205F || code == 0x3000;
}
