#include "compiler/tokenizer/unicode.h"

#include "runtime/embedded/text/utf8.h"

#include "runtime/embedded/text/format.h"

#include <stdlib.h>
#include <string.h>

enum { CATEGORY_MASK = 0x1f, LENGTH_SHIFT = 8 };

static const char categories[][3] = {"Lu", "Ll", "Lt", "Lm", "Lo", "Mn", "Mc", "Me", "Nd", "Nl",
                                     "No", "Pc", "Pd", "Ps", "Pe", "Pi", "Pf", "Po", "Sm", "Sc",
                                     "Sk", "So", "Zs", "Zl", "Zp", "Cc", "Cf", "Cs", "Co", "Cn"};

static const uint32_t property_runs[] = {
#include "compiler/tokenizer/unicode_table.inc"
};

void unicode_set_add(Arena *arena, CharSet *set, uint32_t begin, uint32_t end) {
  if (set->count && set->items[set->count - 1].end == begin)
    set->items[set->count - 1].end = end;
  else
    PUSH(arena, *set, (CharRange){begin, end});
}

// The characters that have one of the flags, or whose category's bit is set.
static CharSet select_characters(Arena *arena, uint32_t flags, uint32_t category_bits) {
  CharSet set = {0};
  uint32_t begin = 0;
  for (size_t i = 0; i < COUNT_OF(property_runs); i++) {
    uint32_t run = property_runs[i];
    uint32_t end = begin + (run >> LENGTH_SHIFT);
    if ((run & flags) || (category_bits >> (run & CATEGORY_MASK) & 1))
      unicode_set_add(arena, &set, begin, end);
    begin = end;
  }
  return set;
}

CharSet unicode_flagged(Arena *arena, UnicodeFlag flag) { return select_characters(arena, flag, 0); }

CharSet unicode_category(Arena *arena, const char *name) {
  uint32_t category_bits = 0;
  for (size_t i = 0; i < COUNT_OF(categories); i++)
    if (*name && strncmp(categories[i], name, strlen(name)) == 0) category_bits |= 1U << i;
  return select_characters(arena, 0, category_bits);
}

bool unicode_set_contains(CharSet set, uint32_t code) {
  for (size_t i = 0; i < set.count; i++)
    if (code >= set.items[i].begin && code < set.items[i].end) return true;
  return false;
}

static int compare_codes(const void *left, const void *right) {
  uint32_t a = *(const uint32_t *)left;
  uint32_t b = *(const uint32_t *)right;
  return (a > b) - (a < b);
}

// Cuts all of Unicode, in order, at both ends of every range of the sets.
static CharSet cut_at_edges(Arena *arena, const CharSet *sets, size_t set_count) {
  LIST(uint32_t) edges = {0};
  PUSH(arena, edges, 0);
  PUSH(arena, edges, UNICODE_END);
  for (const CharSet *set = sets; set < sets + set_count; set++) {
    for (size_t i = 0; i < set->count; i++) {
      PUSH(arena, edges, set->items[i].begin);
      PUSH(arena, edges, set->items[i].end);
    }
  }
  qsort(edges.items, edges.count, sizeof *edges.items, compare_codes);
  CharSet parts = {0};
  for (size_t i = 1; i < edges.count; i++)
    if (edges.items[i - 1] < edges.items[i])
      PUSH(arena, parts, (CharRange){edges.items[i - 1], edges.items[i]});
  return parts;
}

CharSet unicode_set_complement(Arena *arena, CharSet set) {
  CharSet parts = cut_at_edges(arena, &set, 1);
  CharSet complement = {0};
  for (const CharRange *part = parts.items; part < END_OF(parts); part++)
    if (!unicode_set_contains(set, part->begin)) unicode_set_add(arena, &complement, part->begin, part->end);
  return complement;
}

bool unicode_partition(Arena *arena, const CharSet *sets, size_t set_count, CharClasses *classes) {
  *classes = (CharClasses){0};
  // A row for each class, and one to spare, tells which sets hold it.
  bool *memberships = NEW(arena, bool, (TEXT_CLASS_MASK + 2) * set_count);
  CharSet parts = cut_at_edges(arena, sets, set_count);
  size_t previous = SIZE_MAX;
  for (const CharRange *part = parts.items; part < END_OF(parts); part++) {
    bool *row = memberships + classes->examples.count * set_count;
    for (size_t i = 0; i < set_count; i++) row[i] = unicode_set_contains(sets[i], part->begin);
    size_t index = 0;
    while (memcmp(memberships + index * set_count, row, set_count * sizeof *row) != 0) index++;
    if (index > TEXT_CLASS_MASK) return false;
    if (index == classes->examples.count) PUSH(arena, classes->examples, part->begin);
    if (index != previous) PUSH(arena, classes->runs, part->begin << TEXT_CLASS_BITS | (uint32_t)index);
    previous = index;
  }
  return true;
}

uint32_t unicode_read(const char **text) {
  uint32_t code = 0;
  size_t length = utf8_decode(*text, UTF8_MAX_SIZE, &code);
  *text += length ? length : 1;
  return code;
}
