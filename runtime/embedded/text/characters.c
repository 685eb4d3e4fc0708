// Reads UTF-8 in either direction, writes it, and looks characters up.
#include "runtime/embedded/text/encoder.h"

enum { REPLACEMENT_CHARACTER = 0xfffd };

static bool is_continuation(uint8_t byte) { return (byte & 0xc0) == 0x80; }

uint32_t text_read_character(const TextPiece *piece, size_t *at) {
  static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
  uint8_t lead = piece->bytes[(*at)++];
  if (lead < 0x80) return lead;
  size_t following = (size_t)(lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0);
  if (!following || lead > 0xf4 || following > piece->size - *at) return TEXT_STRAY_BYTE + lead;
  uint32_t code = lead & (0x3fU >> following);
  for (size_t i = 0; i < following; i++) {
    uint8_t byte = piece->bytes[*at + i];
    if (!is_continuation(byte)) return TEXT_STRAY_BYTE + lead;
    code = code << 6 | (byte & 0x3f);
  }
  bool surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < smallest[following] || code > 0x10ffff || surrogate) return TEXT_STRAY_BYTE + lead;
  *at += following;
  return code;
}

void text_write_character(TextDraft *draft, uint32_t code, bool is_plain) {
  static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
  size_t following =
      code >= TEXT_STRAY_BYTE ? 0 : (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  uint8_t bytes[TEXT_MAX_CHARACTER_SIZE];
  for (size_t i = following; i > 0; i--, code >>= 6) bytes[i] = 0x80 | (code & 0x3f);
  bytes[0] = (uint8_t)(leads[following] | code);
  text_draft_add(draft, bytes, following + 1, is_plain);
}

uint32_t text_search(const void *table, uint32_t count, size_t entry_size, uint32_t code) {
  uint32_t low = 0;
  while (low < count) {
    uint32_t middle = low + (count - low) / 2;
    if (*(const uint32_t *)((const char *)table + middle * entry_size) < code)
      low = middle + 1;
    else
      count = middle;
  }
  return low;
}

unsigned text_class_of(const TextClassMap *map, uint32_t code) {
  if (code >= TEXT_STRAY_BYTE) code = REPLACEMENT_CHARACTER;
  const uint32_t *run = map->runs;
  for (uint32_t count = map->count; count > 1; count -= count / 2)
    if (run[count / 2] >> TEXT_CLASS_BITS <= code) run += count / 2;
  return *run & TEXT_CLASS_MASK;
}

unsigned text_class_after(const TextClassMap *map, const TextPiece *piece, size_t *at) {
  return text_class_of(map, text_read_character(piece, at));
}

unsigned text_class_before(const TextClassMap *map, const TextPiece *piece, size_t *at) {
  size_t begin = *at - 1;
  while (begin > 0 && *at - begin < TEXT_MAX_CHARACTER_SIZE && is_continuation(piece->bytes[begin])) begin--;
  size_t end = begin;
  uint32_t code = text_read_character(piece, &end);
  bool well_formed = end == *at;
  *at = well_formed ? begin : *at - 1;
  return text_class_of(map, well_formed ? code : REPLACEMENT_CHARACTER);
}
