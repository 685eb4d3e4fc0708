// A bounded number's digits are compared with the bounds' one at a time. It may have an exponent only where
// that alone keeps it within them.
#include "runtime/embedded/chat/grammar/numbers.h"

#include "runtime/embedded/chat/grammar/pattern.h"
#include "runtime/embedded/chat/template/characters.h"
#include "runtime/embedded/core/support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define LAST_PLACE 1e-20
#define INTEGER "^-?(0|[1-9]\\d{0,19})"

enum { WHOLE_PLACES = 16, FRACTION_PLACES = 20, PLACES = WHOLE_PLACES + FRACTION_PLACES };
enum { MAX_EXPONENT = 99, MAX_REMAINDERS = 1024 };

typedef struct {
  Grammar *grammar;
  int places; // that may be written
  Part next;
  Part free_digits[PLACES]; // from each place on, once they are needed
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

// They are shared, so that a state does not depend on where the bounds were cleared.
static Part any_digits(Number *number, int place) {
  Grammar *grammar = number->grammar;
  if (place == number->places) return number->next;
  if (number->free_digits[place]) return number->free_digits[place];
  Part part = part_range(grammar, '0', '9', any_digits(number, place + 1));
  if (place == WHOLE_PLACES) part = part_literal(grammar, ".", part);
  return number->free_digits[place] =
             grammar_either(grammar, part, place >= WHOLE_PLACES ? number->next : PART_NEVER);
}

// The digits from `place` on. A bound is NULL once an earlier digit has cleared it.
static Part digits_between(Number *number, int place, const char *low, const char *high) {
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
static Part magnitude_between(Number *number, double low, double high) {
  if (high < 0 || low > high) return PART_NEVER;
  char least[PLACES + 1], most[PLACES + 1];
  write_digits(low > 0 ? low : 0, 1, least);
  write_digits(high > 0 ? high : 0, -1, most);
  if (strcmp(least, most) > 0) return PART_NEVER;
  int first = smaller(count_zeros(most), WHOLE_PLACES - 1);
  Part part = PART_NEVER;
  for (int place = smaller(count_zeros(least), WHOLE_PLACES - 1); place >= first; place--) {
    part = grammar_either(number->grammar, part,
                          digits_between(number, place, least, place == first ? most : NULL));
    memset(least, '0', PLACES);
    if (place) least[place - 1] = '1';
  }
  return part;
}

static double floor_of(double value) {
  double whole = (double)(int64_t)value;
  return whole > value ? whole - 1 : whole;
}

static double power_of_ten(int exponent) {
  char text[16];
  (void)snprintf(text, sizeof text, "1e%d", exponent);
  return strtod(text, NULL);
}

// The least exponent whose power reaches `value`, or one past the greatest.
static int exponent_reaching(double value) {
  int low = -MAX_EXPONENT, high = MAX_EXPONENT + 1;
  while (low < high) {
    int middle = low + (high - low) / 2;
    if (power_of_ten(middle) >= value)
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

static Part exponent_between(Grammar *grammar, int low, int high, Part next) {
  Part digits = magnitude_between(&(Number){grammar, WHOLE_PLACES, next}, low, high);
  return grammar_either(grammar, digits, part_literal(grammar, "0", digits));
}

// As in 6.02e23, without a sign.
static Part scientific_between(Grammar *grammar, double low, double high, Part next) {
  int least = exponent_reaching(low), most = exponent_reaching(high);
  most -= 1 + (power_of_ten(most) > high);
  Part upward = exponent_between(grammar, least, most, next);
  Part downward = part_literal(grammar, "-", exponent_between(grammar, -most, -least, next));
  Part signed_part = grammar_either(grammar, downward, part_literal(grammar, "+", upward));
  Part exponent = part_ranges(grammar, "eeEE", grammar_either(grammar, upward, signed_part));
  Part fraction =
      part_literal(grammar, ".", part_repeat(grammar, grammar->digit, 1, FRACTION_PLACES, exponent));
  return part_ranges(grammar, "19", grammar_either(grammar, exponent, fraction));
}

static Part unsigned_between(Grammar *grammar, double low, double high, bool is_integer, Part next) {
  Part part = is_integer || high <= 0 ? PART_NEVER : scientific_between(grammar, low, high, next);
  low = larger(low, 0);
  high = smaller(high, LARGEST_EXACT);
  if (low > high) return part;
  if (is_integer)
    return magnitude_between(&(Number){grammar, WHOLE_PLACES, next}, -floor_of(-low), floor_of(high));
  return grammar_either(grammar, part, magnitude_between(&(Number){grammar, PLACES, next}, low, high));
}

Part number_between(Grammar *grammar, double low, double high, bool is_integer, Part next) {
  if (low == -INFINITY && high == INFINITY) {
    const char *pattern = is_integer ? INTEGER "$" : INTEGER "(\\.\\d{1,20})?([eE][+-]?\\d{1,2})?$";
    return pattern_part(grammar, string_from_ascii(&grammar->vm, pattern), "", next);
  }
  Part negative = low < 0 ? unsigned_between(grammar, -high, -low, is_integer, next) : PART_NEVER;
  negative = part_literal(grammar, "-", negative);
  return grammar_either(grammar, negative, unsigned_between(grammar, low, high, is_integer, next));
}

// Writes a step as `divisor` times ten to a power, which it returns. The divisor is 0 if it would be too
// large.
static int split_step(double step, uint32_t *divisor) {
  for (int exponent = WHOLE_PLACES; exponent >= -FRACTION_PLACES; exponent--) {
    double digits = step / power_of_ten(exponent) + 0.5;
    if (digits > MAX_REMAINDERS + 1) break;
    char text[32];
    *divisor = (uint32_t)digits;
    (void)snprintf(text, sizeof text, "%ue%d", *divisor, exponent);
    if (strtod(text, NULL) == step) return exponent;
  }
  *divisor = 0;
  return 0;
}

// Declares a part for each remainder of the digits so far, and returns the first.
static Part declare_remainders(Grammar *grammar, uint32_t divisor) {
  Part first = grammar_declare(grammar);
  for (uint32_t i = 1; i < divisor; i++) grammar_declare(grammar);
  return first;
}

static Part next_digit(Grammar *grammar, uint32_t remainder, uint32_t divisor, Part remainders) {
  Part part = PART_NEVER;
  for (uint32_t digit = 0; digit < 10; digit++)
    part = grammar_either(
        grammar, part,
        part_range(grammar, '0' + digit, '0' + digit, remainders + (remainder * 10 + digit) % divisor));
  return part;
}

Part number_multiple(Grammar *grammar, double step, Part next) {
  uint32_t divisor;
  int exponent = split_step(step, &divisor), places = larger(-exponent, 0);
  if (!divisor || divisor * (uint32_t)(places + 1) > MAX_REMAINDERS) return PART_NEVER;
  Part zeros = grammar_declare(grammar);
  grammar_define(grammar, zeros, grammar_either(grammar, next, part_literal(grammar, "0", zeros)));
  Part no_fraction = grammar_either(grammar, next, part_literal(grammar, ".", zeros));
  Part whole_end = no_fraction;
  for (int i = 0; i < exponent; i++) whole_end = part_literal(grammar, "0", whole_end);

  // From the last place after the point back to the whole part. `scale` makes up for the places left out.
  Part later = PART_NEVER;
  for (uint32_t place = (uint32_t)places + 1, scale = 1; place--; scale = scale * 10 % divisor) {
    Part here = declare_remainders(grammar, divisor);
    for (uint32_t remainder = 0; remainder < divisor; remainder++) {
      Part part = later ? next_digit(grammar, remainder, divisor, later) : PART_NEVER;
      if (!place) {
        part = part_literal(grammar, ".", part);
        part = grammar_either(grammar, part, next_digit(grammar, remainder, divisor, here));
      }
      if (remainder * scale % divisor == 0) part = grammar_either(grammar, part, place ? zeros : whole_end);
      grammar_define(grammar, here + remainder, part);
    }
    later = here;
  }
  Part magnitude = grammar_either(grammar, later, part_literal(grammar, "0", no_fraction));
  return grammar_either(grammar, magnitude, part_literal(grammar, "-", magnitude));
}
