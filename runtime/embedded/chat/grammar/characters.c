#include "runtime/embedded/chat/grammar/characters.h"

#include "runtime/embedded/core/support.h"

// Whether the set has `code`, and the last character up to which the answer is sure to be the same.
static bool find_run(const CharacterSet *set, uint32_t code, uint32_t *last) {
  bool is_listed = false;
  *last = LAST_CHARACTER;
  for (uint32_t i = 0; i < set->count; i++) {
    CharacterRange range = set->ranges[i];
    if (range.last < code) continue;
    is_listed |= range.first <= code;
    *last = smaller(*last, range.first <= code ? range.last : range.first - 1);
  }
  return is_listed != set->is_negated;
}

static Part unescaped(Grammar *grammar, uint32_t low, uint32_t high, Part next) {
  static const uint32_t RANGES[][2] = {{' ', '"' - 1}, {'"' + 1, '\\' - 1}, {'\\' + 1, LAST_CHARACTER}};
  Part part = PART_NEVER;
  for (size_t i = 0; i < COUNT_OF(RANGES); i++)
    part = grammar_either(
        grammar, part,
        part_characters(grammar, larger(low, RANGES[i][0]), smaller(high, RANGES[i][1]), next));
  return part;
}

// What follows the backslash.
static Part escaped(Grammar *grammar, uint32_t low, uint32_t high, Part next) {
  static const char MEANINGS[] = "\"\\\b\f\n\r\t", LETTERS[] = "\"\\bfnrt";
  Part letters = PART_NEVER, numbers = PART_NEVER;
  for (uint32_t code = low; code <= high && code <= '\\'; code++) {
    const char *meaning = code ? strchr(MEANINGS, (int)code) : NULL;
    if (meaning) {
      letters = grammar_either(grammar, letters,
                               part_literal(grammar, (char[2]){LETTERS[meaning - MEANINGS]}, next));
    } else if (code < ' ') {
      char digits[] = {(char)('0' + code / 16), "0123456789abcdef"[code % 16], 0};
      numbers = grammar_either(grammar, numbers, part_literal(grammar, digits, next));
    }
  }
  return grammar_either(grammar, letters, part_literal(grammar, "u00", numbers));
}

Part string_character(Grammar *grammar, const CharacterSet *set, Part next) {
  Part plain = PART_NEVER, escapes = PART_NEVER;
  for (uint32_t low = 0, high; low <= LAST_CHARACTER && vm_spend(&grammar->vm, set->count); low = high + 1) {
    if (!find_run(set, low, &high)) continue;
    plain = grammar_either(grammar, plain, unescaped(grammar, low, high, next));
    escapes = grammar_either(grammar, escapes, escaped(grammar, low, high, next));
  }
  return grammar_either(grammar, plain, part_literal(grammar, "\\", escapes));
}

// Four hexadecimal digits, or eight for a surrogate pair. A surrogate alone is no character.
static Part code_units(Grammar *grammar, Part next) {
  static const char HEX[] = "09afAF", D[] = "ddDD";
  Part last_two = part_ranges(grammar, HEX, part_ranges(grammar, HEX, next));
  Part second_unit =
      part_literal(grammar, "\\u", part_ranges(grammar, D, part_ranges(grammar, "cfCF", last_two)));
  Part pair =
      part_ranges(grammar, "89abAB", part_ranges(grammar, HEX, part_ranges(grammar, HEX, second_unit)));
  Part from_d = part_ranges(grammar, D, grammar_either(grammar, pair, part_ranges(grammar, "07", last_two)));
  return grammar_either(grammar, from_d,
                        part_ranges(grammar, "09acACefEF", part_ranges(grammar, HEX, last_two)));
}

Part string_any_character(Grammar *grammar, Part next) {
  Part escapes = part_literal(grammar, "u", code_units(grammar, next));
  escapes = grammar_either(grammar, escapes, part_ranges(grammar, "\"\"\\\\//bbffnnrrtt", next));
  Part plain = unescaped(grammar, 0, LAST_CHARACTER, next);
  return grammar_either(grammar, plain, part_literal(grammar, "\\", escapes));
}
