// The stage that puts text into Unicode's form NFC: it decomposes, orders the marks, and composes again.
#include "runtime/embedded/text/encoder.h"

#include <string.h>

typedef struct {
  unsigned code : 21, is_plain : 1, rank : TEXT_CLASS_BITS; // a starter's rank is 0
} Character;

enum { ASCII_END = 0x80, CODE_MASK = (1 << 21) - 1 };

// Hangul composes by arithmetic: a lead and a vowel, and then a trail. Its syllables can stay whole.
enum { FIRST_SYLLABLE = 0xac00, FIRST_LEAD = 0x1100, FIRST_VOWEL = 0x1161, NO_TRAIL = 0x11a7 };
enum { LEADS = 19, VOWELS = 21, TRAILS = 28 };

static const uint32_t *find_parts(const TextCompose *tables, uint32_t code) {
  const TextDecomposition *table = tables->decompositions;
  uint32_t index = text_search(table, tables->decomposition_count, sizeof *table, code);
  return index < tables->decomposition_count && table[index].code == code ? table[index].parts : NULL;
}

// Returns the number of characters. Without a place for them, it only counts.
static size_t decompose(const TextCompose *tables, const TextPiece *piece, Character *characters) {
  size_t count = 0;
  for (size_t at = 0; at < piece->size;) {
    size_t begin = at;
    uint32_t whole[TEXT_MAX_PARTS] = {text_read_character(piece, &at)};
    const uint32_t *parts = whole[0] < ASCII_END ? NULL : find_parts(tables, whole[0]);
    if (!parts) parts = whole;
    for (size_t i = 0; i == 0 || (i < TEXT_MAX_PARTS && parts[i]); i++, count++)
      if (characters)
        characters[count] = (Character){parts[i] & CODE_MASK, text_is_plain(piece, begin, at),
                                        text_class_of(&tables->classes, parts[i]) & TEXT_CLASS_MASK};
  }
  return count;
}

// A stable radix sort, so that an endless run of marks takes linear time.
static void sort_marks(Character *marks, size_t count, Character *spare) {
  for (unsigned bit = 0; bit < TEXT_CLASS_BITS; bit++) {
    size_t low = 0, high = 0;
    for (size_t i = 0; i < count; i++) {
      Character mark = marks[i];
      if (mark.rank >> bit & 1)
        spare[high++] = mark;
      else
        marks[low++] = mark;
    }
    memcpy(marks + low, spare, high * sizeof *spare);
  }
}

static void order_marks(Character *characters, size_t count, Character *spare) {
  for (size_t begin = 0, end = 0; begin < count; begin = ++end) {
    while (end < count && characters[end].rank) end++;
    if (end - begin > 1) sort_marks(characters + begin, end - begin, spare);
  }
}

// 0 if the two do not compose.
static uint32_t find_composite(const TextCompose *tables, uint32_t first, uint32_t second) {
  if (second < ASCII_END) return 0;
  uint32_t lead = first - FIRST_LEAD, vowel = second - FIRST_VOWEL;
  if (lead < LEADS && vowel < VOWELS) return FIRST_SYLLABLE + (lead * VOWELS + vowel) * TRAILS;
  uint32_t syllable = first - FIRST_SYLLABLE, trail = second - NO_TRAIL;
  if (syllable < LEADS * VOWELS * TRAILS && syllable % TRAILS == 0 && trail > 0 && trail < TRAILS)
    return first + trail;
  const TextComposition *table = tables->compositions, *end = table + tables->composition_count;
  const TextComposition *entry = table + text_search(table, tables->composition_count, sizeof *table, second);
  for (; entry < end && entry->second == second; entry++)
    if (entry->first == first) return entry->result;
  return 0;
}

// Returns the number of characters that are left.
static size_t compose(const TextCompose *tables, Character *characters, size_t count) {
  size_t kept = 0;
  Character *starter = NULL;
  for (size_t i = 0; i < count; i++) {
    Character next = characters[i];
    bool reaches = starter && (starter == &characters[kept - 1] || characters[kept - 1].rank < next.rank);
    uint32_t composite = reaches ? find_composite(tables, starter->code, next.code) : 0;
    if (composite) {
      starter->code = composite & CODE_MASK;
      starter->is_plain |= next.is_plain;
      continue;
    }
    if (!next.rank) starter = &characters[kept];
    characters[kept++] = next;
  }
  return kept;
}

bool text_run_compose(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece) {
  size_t ascii = 0;
  while (ascii < piece->size && piece->bytes[ascii] < ASCII_END) ascii++;
  if (ascii == piece->size) return text_feed(encoder, stage + 1, piece, 0, piece->size);

  size_t count = decompose(&stage->compose, piece, NULL);
  TextDraft draft;
  Character *characters = text_draft_begin(encoder, stage, (uint64_t)count * sizeof(Character),
                                           (uint64_t)count * UTF8_MAX_SIZE, &draft);
  if (!characters) return false;
  decompose(&stage->compose, piece, characters);
  order_marks(characters, count, (Character *)(void *)draft.bytes); // still empty, and just as large
  count = compose(&stage->compose, characters, count);
  for (size_t i = 0; i < count; i++) text_write_character(&draft, characters[i].code, characters[i].is_plain);
  return text_draft_feed(encoder, stage, piece, &draft);
}
