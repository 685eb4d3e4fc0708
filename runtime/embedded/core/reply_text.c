#include "runtime/embedded/core/reply_text.h"

static const char REPLACEMENT[] = "\xEF\xBF\xBD";
enum { REPLACEMENT_SIZE = sizeof REPLACEMENT - 1 };

ingot_status ingot_reply_begin(ReplyText *text, const ingot_allocator *allocator, const StringList stops[2],
                               size_t longest_token, ingot_error *error) {
  size_t stops_size = 0;
  for (int list = 0; list < 2; list++)
    for (size_t i = 0; i < stops[list].count; i++) stops_size += strlen(stops[list].items[i]) + 1;
  size_t room = stops_size + REPLACEMENT_SIZE * (longest_token + sizeof text->partial) + 1;
  size_t needed = stops_size + 2 * room;
  if (needed > text->capacity) {
    char *memory = ingot_allocate(allocator, needed, 1);
    if (!memory) return out_of_memory(error);
    ingot_release(allocator, text->memory);
    text->memory = memory;
    text->capacity = needed;
  }
  *text = (ReplyText){text->memory, text->capacity, .stops = text->memory, .held = text->memory + stops_size,
                      .ready = text->memory + stops_size + room};
  for (int list = 0; list < 2; list++) {
    for (size_t i = 0; i < stops[list].count; i++) {
      size_t size = strlen(stops[list].items[i]) + 1;
      memcpy(text->stops + text->stops_size, stops[list].items[i], size);
      text->stops_size += size;
    }
  }
  return INGOT_OK;
}

static void hold(ReplyText *text, const void *character, size_t size) {
  memcpy(text->held + text->held_size, character, size);
  text->held_size += size;
  text->partial_size = 0;
}

// 0 if no character starts with this byte.
static unsigned character_size(uint8_t lead) {
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  if (lead < 0xE0) return 2;
  return lead < 0xF0 ? 3 : 4;
}

static bool continues_character(const ReplyText *text, uint8_t byte) {
  if (byte < 0x80 || byte > 0xBF) return false;
  if (text->partial_size > 1) return true;
  switch (text->partial[0]) { // overlong forms, surrogates, and what lies past U+10FFFF
  case 0xE0: return byte >= 0xA0;
  case 0xED: return byte <= 0x9F;
  case 0xF0: return byte >= 0x90;
  case 0xF4: return byte <= 0x8F;
  default: return true;
  }
}

static void add_byte(ReplyText *text, uint8_t byte) {
  if (text->partial_size && !continues_character(text, byte)) hold(text, REPLACEMENT, REPLACEMENT_SIZE);
  text->partial[text->partial_size++] = byte;
  unsigned size = character_size(text->partial[0]);
  if (size == 0) hold(text, REPLACEMENT, REPLACEMENT_SIZE);
  if (size && size == text->partial_size) hold(text, text->partial, size);
}

// Where the first stop string starts, or the end of the held text. Unless `whole`, one that is cut off
// counts.
static size_t find_stop(const ReplyText *text, bool whole) {
  for (size_t start = 0; start < text->held_size; start++) {
    if (character_size((uint8_t)text->held[start]) == 0) continue;
    size_t rest = text->held_size - start;
    for (size_t at = 0, size; at < text->stops_size; at += size + 1) {
      size = strlen(text->stops + at);
      if (whole && size > rest) continue;
      if (memcmp(text->held + start, text->stops + at, smaller(size, rest)) == 0) return start;
    }
  }
  return text->held_size;
}

bool ingot_reply_add(ReplyText *text, const char *bytes, size_t size, bool last) {
  for (size_t i = 0; i < size; i++) add_byte(text, (uint8_t)bytes[i]);
  if (last && text->partial_size) hold(text, REPLACEMENT, REPLACEMENT_SIZE);

  size_t safe = find_stop(text, true);
  bool stopped = safe < text->held_size;
  if (!stopped && !last) safe = find_stop(text, false);
  memcpy(text->ready, text->held, safe);
  text->ready[safe] = 0;
  text->ready_size = safe;
  text->held_size = stopped ? 0 : text->held_size - safe;
  memmove(text->held, text->held + safe, text->held_size);
  if (stopped) text->partial_size = 0;
  return stopped;
}
