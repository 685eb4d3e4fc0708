// Drives a text through the stages.
#include "runtime/embedded/text/encoder.h"

#include "runtime/embedded/core/base.h"

#include <string.h>

enum { MAX_TEXT_SIZE = 1 << 30 }; // so that positions fit 32 bits

bool text_emit(TextEncoder *encoder, uint32_t id) {
  TextTokens *tokens = encoder->tokens;
  if (tokens->count == tokens->capacity) {
    size_t capacity = tokens->capacity * 2 + 64;
    uint32_t *ids = ingot_allocate(encoder->allocator, capacity, sizeof *ids);
    if (!ids) return false;
    if (tokens->count) memcpy(ids, tokens->ids, tokens->count * sizeof *ids);
    ingot_release(encoder->allocator, tokens->ids);
    tokens->ids = ids;
    tokens->capacity = capacity;
  }
  tokens->ids[tokens->count++] = id;
  return true;
}

void *text_scratch(TextEncoder *encoder, const TextStage *stage, size_t count, size_t item_size) {
  ptrdiff_t index = stage - encoder->tokenizer->stages;
  if (encoder->scratch[index].size < (uint64_t)count * item_size) {
    ingot_release(encoder->allocator, encoder->scratch[index].memory);
    encoder->scratch[index].memory = ingot_allocate(encoder->allocator, count, item_size);
    encoder->scratch[index].size = encoder->scratch[index].memory ? count * item_size : 0;
  }
  return encoder->scratch[index].memory;
}

size_t text_next_plain(const TextPiece *piece, size_t at) {
  const uint8_t *found = piece->plain ? memchr(piece->plain + at, true, piece->size - at) : NULL;
  return found ? (size_t)(found - piece->plain) : piece->size;
}

bool text_is_plain(const TextPiece *piece, size_t begin, size_t end) {
  return piece->plain && memchr(piece->plain + begin, true, end - begin);
}

bool text_feed(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece, size_t begin,
               size_t end) {
  if (begin >= end) return true;
  TextPiece part = {piece->bytes + begin, piece->plain ? piece->plain + begin : NULL, end - begin,
                    piece->is_first && begin == 0};
  switch (stage->type) {
  case TEXT_STAGE_ADDED_TOKENS: return text_run_added_tokens(encoder, stage, &part);
  case TEXT_STAGE_SPLIT: return text_run_split(encoder, stage, &part);
  case TEXT_STAGE_PREFIX_SPACE:
  case TEXT_STAGE_PREFIX: return text_run_prefix(encoder, stage, &part);
  case TEXT_STAGE_REPLACE: return text_run_replace(encoder, stage, &part);
  case TEXT_STAGE_COMPOSE: return text_run_compose(encoder, stage, &part);
  case TEXT_STAGE_BYTE_PAIRS:
  case TEXT_STAGE_CHARACTER_PAIRS: return text_run_pairs(encoder, stage, &part);
  case TEXT_STAGE_MAP: return text_run_map(encoder, stage, &part);
  case TEXT_STAGE_WORD_PIECES: return text_run_word_pieces(encoder, stage, &part);
  case TEXT_STAGE_UNIGRAM: return text_run_unigram(encoder, stage, &part);
  }
  return false;
}

static uint8_t *mark_plain(const ingot_allocator *allocator, size_t size, const TextRange *plain,
                           size_t count) {
  uint8_t *marks = ingot_allocate(allocator, size, 1);
  for (size_t i = 0; marks && i < count; i++)
    memset(marks + plain[i].begin, true, plain[i].end - plain[i].begin);
  return marks;
}

ingot_status text_encode(const TextTokenizer *tokenizer, const ingot_allocator *allocator, const char *text,
                         size_t size, const TextRange *plain, size_t plain_count, TextTokens *tokens,
                         ingot_error *error) {
  if (size > MAX_TEXT_SIZE)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "a text of %zu bytes is over the limit of 1 GiB", size);
  for (size_t i = 0; i < plain_count; i++) {
    size_t earliest = i ? plain[i - 1].end : 0;
    if (plain[i].begin < earliest || plain[i].end < plain[i].begin || plain[i].end > size)
      return ingot_fail(error, INGOT_ERROR_ARGUMENT, "plain range %zu is out of order or past the text", i);
  }

  TextEncoder encoder = {tokenizer, allocator, tokens};
  uint8_t *marks = plain_count ? mark_plain(allocator, size, plain, plain_count) : NULL;
  TextPiece whole = {(const uint8_t *)text, marks, size, true};
  size_t count_before = tokens->count;
  bool encoded = (marks || !plain_count) && text_feed(&encoder, tokenizer->stages, &whole, 0, size);
  ingot_release(allocator, marks);
  for (size_t i = 0; i < TEXT_MAX_STAGES; i++) ingot_release(allocator, encoder.scratch[i].memory);
  if (encoded) return INGOT_OK;
  tokens->count = count_before;
  return ingot_fail(error, INGOT_ERROR_MEMORY, "out of memory while tokenizing %zu bytes", size);
}
