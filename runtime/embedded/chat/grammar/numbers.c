// A bounded number has no exponent, so its digits can be compared with the bounds' one at a time.
#include "runtime/embedded/chat/grammar/numbers.h"

#include "runtime/embedded/chat/grammar/pattern.h"
#include "runtime/embedded/chat/template/characters.h"
#include "runtime/embedded/core/support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define LARGEST 9007199254740991.0 // up to here, every reader of JSON holds integers exactly
#define LAST_PLACE 1e-20
#define INTEGER "^-?(0|[1-9]\\d{0,19})"

enum { WHOLE_PLACES = 16, FRACTION_PLACES = 20, PLACES = WHOLE_PLACES + FRACTION_PLACES };

typedef struct {
  Grammar *grammar;
  int places; // that may be written
  Part next;
} Number;

// Writes the shortest decimal that reads back as `bound`, or else the nearest in the direction `inward`.
static void write_digits(double bound, int inward, char digits[PLACES + 1]) {
  char text[2 * PLACES];
  double value = bound;
  for (int precision = 0;; precision += precision < FRACTION_PLACES) {
    (void)snprintf(text, sizeof text, "%.*f", precision, value);
    double excess = (strtod(text, NULL) - bound) * inward;
    if (excess == 0 || (precision == FRACTION_PLACES && excess > 0)) break;
    if (precision == FRACTION_PLACES) value += inward * LAST_PLACE;
  }
  memset(digits, '0', PLACES);
  digits[PLACES] = '\0';
  char *out = digits + WHOLE_PLACES - strspn(text, "0123456789");
  for (const char *in = text; *in; in++)
    if (is_digit((uint8_t)*in)) *out++ = *in;
}

static int count_zeros(const char *digits) { return (int)strspn(digits, "0"); }

static Part any_digits(const Number *number, int place) {
  Grammar *grammar = number->grammar;
  if (place > WHOLE_PLACES)
    return part_repeat(grammar, grammar->digit, 0, (uint32_t)(PLACES - place), number->next);
  Part fraction =
      part_repeat(grammar, grammar->digit, 1, (uint32_t)(number->places - WHOLE_PLACES), number->next);
  Part rest = grammar_either(grammar, number->next, part_literal(grammar, ".", fraction));
  return part_repeat(grammar, grammar->digit, (uint32_t)(WHOLE_PLACES - place),
                     (uint32_t)(WHOLE_PLACES - place), rest);
}

// The digits from `place` on. A bound is NULL once an earlier digit has cleared it.
static Part digits_between(const Number *number, int place, const char *low, const char *high) {
  Grammar *grammar = number->grammar;
  if (low && place + count_zeros(low + place) == PLACES) low = NULL;
  if (!low && !high) return any_digits(number, place);
  Part end = place >= WHOLE_PLACES && !low ? number->next : PART_NEVER;
  if (place == number->places) return end;

  uint32_t first = low ? (uint32_t)low[place] : '0', last = high ? (uint32_t)high[place] : '9';
  Part part = PART_NEVER;
  for (uint32_t digit = first, through; digit <= last; digit = through + 1) {
    const char *still_low = digit == first ? low : NULL, *still_high = digit == last ? high : NULL;
    through = still_low || still_high ? digit : last - (high != NULL);
    Part rest = digits_between(number, place + 1, still_low, still_high);
    part = grammar_either(grammar, part, part_range(grammar, digit, through, rest));
  }
  return grammar_either(grammar, end, place == WHOLE_PLACES ? part_literal(grammar, ".", part) : part);
}

// Without a sign: an alternative for each place at which the number can start.
static Part magnitude_between(const Number *number, double low, double high) {
  if (high < 0 || low > high) return PART_NEVER;
  char least[PLACES + 1], most[PLACES + 1];
  write_digits(low > 0 ? low : 0, 1, least);
  write_digits(high > 0 ? high : 0, -1, most);
  if (strcmp(least, most) > 0) return PART_NEVER;
  int first = LESSER(count_zeros(most), WHOLE_PLACES - 1);
  Part part = PART_NEVER;
  for (int place = LESSER(count_zeros(least), WHOLE_PLACES - 1); place >= first; place--) {
    part = grammar_either(number->grammar, part,
                          digits_between(number, place, least, place == first ? most : NULL));
    memset(least, '0', PLACES);
    if (place) least[place - 1] = '1';
  }
  return part;
}

static bool is_bounded(double low, double high) { return low != -INFINITY || high != INFINITY; }

bool number_is_between(double value, double low, double high) {
  return !is_bounded(low, high) || (value >= GREATER(low, -LARGEST) && value <= LESSER(high, LARGEST));
}

static double floor_of(double value) {
  double whole = (double)(int64_t)value;
  return whole > value ? whole - 1 : whole;
}

Part number_between(Grammar *grammar, double low, double high, bool is_integer, Part next) {
  if (!is_bounded(low, high)) {
    const char *pattern = is_integer ? INTEGER "$" : INTEGER "(\\.\\d{1,20})?([eE][+-]?\\d{1,2})?$", *problem;
    return pattern_compile(grammar, pattern, strlen(pattern), next, &problem);
  }
  low = GREATER(low, -LARGEST);
  high = LESSER(high, LARGEST);
  if (low > high) return PART_NEVER;
  if (is_integer) {
    low = -floor_of(-low);
    high = floor_of(high);
  }
  Number number = {grammar, is_integer ? WHOLE_PLACES : PLACES, next};
  Part negative = low < 0 ? part_literal(grammar, "-", magnitude_between(&number, -high, -low)) : PART_NEVER;
  return grammar_either(grammar, negative, magnitude_between(&number, low, high));
}
