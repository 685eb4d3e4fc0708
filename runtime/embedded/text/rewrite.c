// The stages that put a prefix before a piece or replace bytes in it, and the drafts that they write.
#include "runtime/embedded/text/encoder.h"

#include <string.h>

void *text_draft_begin(TextEncoder *encoder, const TextStage *stage, uint64_t reserved, uint64_t capacity,
                       TextDraft *draft) {
  uint64_t total = reserved + 2 * capacity;
  if (capacity >= UINT32_MAX || total != (size_t)total) return NULL; // positions must fit 32 bits
  uint8_t *memory = text_scratch(encoder, stage, (size_t)total, 1);
  if (memory) *draft = (TextDraft){memory + reserved, memory + reserved + capacity};
  return memory;
}

void text_draft_add(TextDraft *draft, const uint8_t *bytes, size_t size, bool is_plain) {
  for (size_t i = 0; i < size; i++) {
    draft->bytes[draft->size] = bytes[i];
    draft->plain[draft->size++] = is_plain;
  }
}

bool text_draft_feed(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece,
                     const TextDraft *draft) {
  TextPiece written = {draft->bytes, piece->plain ? draft->plain : NULL, draft->size, piece->is_first};
  return text_feed(encoder, stage + 1, &written, 0, written.size);
}

static void copy_byte(TextDraft *draft, const TextPiece *piece, size_t at) {
  text_draft_add(draft, piece->bytes + at, 1, piece->plain && piece->plain[at]);
}

static bool lies_at(const TextPiece *piece, size_t at, TextLiteral literal) {
  return literal.size <= piece->size - at && memcmp(piece->bytes + at, literal.bytes, literal.size) == 0;
}

bool text_run_prefix(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece) {
  const TextPrefix *prefix = &stage->prefix;
  if (((prefix->rules & TEXT_PREFIX_UNLESS_PRESENT) && lies_at(piece, 0, prefix->text)) ||
      ((prefix->rules & TEXT_PREFIX_FIRST_ONLY) && !piece->is_first))
    return text_feed(encoder, stage + 1, piece, 0, piece->size);
  TextDraft draft;
  if (!text_draft_begin(encoder, stage, 0, (uint64_t)piece->size + prefix->text.size, &draft)) return false;
  text_draft_add(&draft, prefix->text.bytes, prefix->text.size, text_is_plain(piece, 0, 1));
  for (size_t at = 0; at < piece->size; at++) copy_byte(&draft, piece, at);
  return text_draft_feed(encoder, stage, piece, &draft);
}

bool text_run_replace(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece) {
  TextLiteral from = stage->replace.from, to = stage->replace.to;
  uint64_t growth = to.size > from.size ? to.size - from.size : 0;
  TextDraft draft;
  if (!text_draft_begin(encoder, stage, 0, piece->size + piece->size / from.size * growth, &draft))
    return false;
  for (size_t at = 0; at < piece->size;) {
    if (lies_at(piece, at, from)) {
      text_draft_add(&draft, to.bytes, to.size, text_is_plain(piece, at, at + from.size));
      at += from.size;
    } else {
      copy_byte(&draft, piece, at++);
    }
  }
  return text_draft_feed(encoder, stage, piece, &draft);
}
