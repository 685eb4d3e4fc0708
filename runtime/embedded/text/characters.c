// Reads UTF-8 in either direction, writes it, and looks characters up.
#include "runtime/embedded/text/encoder.h"

enum { REPLACEMENT_CHARACTER = 0xfffd };

uint32_t text_read_character(const TextPiece *piece, size_t *at) {
  uint32_t code;
  size_t length = utf8_decode((const char *)piece->bytes + *at, piece->size - *at, &code);
  *at += length;
  return length ? code : (uint32_t)TEXT_STRAY_BYTE + piece->bytes[(*at)++];
}

void text_write_character(TextDraft *draft, uint32_t code, bool is_plain) {
  uint8_t bytes[UTF8_MAX_SIZE] = {(uint8_t)code};
  text_draft_add(draft, bytes, code >= TEXT_STRAY_BYTE ? 1 : utf8_encode(code, (char *)bytes), is_plain);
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
  while (begin > 0 && *at - begin < UTF8_MAX_SIZE && utf8_is_continuation(piece->bytes[begin])) begin--;
  size_t end = begin;
  uint32_t code = text_read_character(piece, &end);
  bool well_formed = end == *at;
  *at = well_formed ? begin : *at - 1;
  return text_class_of(map, well_formed ? code : REPLACEMENT_CHARACTER);
}
