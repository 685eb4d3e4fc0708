#include "compiler/eval/number.h"

#include "compiler/base/regex.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

// Hyphens, the figure and en dashes, and the minus sign in its three widths.
#define DASHES "\\-\u2010-\u2013\u2212\ufe63\uff0d"
#define DASH "[" DASHES "]"
#define CURRENCY "(?:(?:[A-Z]{0,2}|\\\\)\\p{Sc}\\h?)"

// A dash that touches what comes before it joins a range or a word (10-15, COVID-19). One with a space after
// it subtracts or starts a list's item, unless it opens a formula.
#define MINUS "(?<minus>(?<![0-9A-Za-z)\\]%°" DASHES "])" DASH "|(?<=[={(]|= )" DASH "\\h)"

// Commas, also as LaTeX writes them, and thin spaces. Only whole groups count, so 1,2,3 is a list.
#define SEPARATOR "(?:,(?:\\\\!)?|\\{,\\}|\\\\,|[\u00a0\u2009\u202f])"
#define WHOLE                                                                                                \
  "(?<whole>[1-9][0-9]{0,2}(?:" SEPARATOR "[0-9]{2,3}){0,20}" SEPARATOR "[0-9]{3}(?![0-9])|[0-9]+)"

// A point that ends a word or an ellipsis starts no number.
#define DECIMAL "(?:" WHOLE "|(?<![0-9A-Za-z.)])(?=\\.[0-9]))(?:\\.(?<decimals>[0-9]+))?"
#define EXPONENT                                                                                             \
  "(?:(?:[eE]|\\h?(?:[x*×·]|\\\\times|\\\\cdot)\\h?10\\^\\{?)"                                             \
  "(?:\\+|(?<shrinks>" DASH "))?(?<exponent>[0-9]{1,9})\\}?)?"

// 3/4, 1 1/2 or \frac{3}{4}, but no part of a date such as 3/4/2025.
#define FRACTION                                                                                             \
  "(?:(?<units>[0-9]{1,9})(?:\\h|(?=\\\\)))?"                                                                \
  "(?:(?<!/)(?<above>[0-9]{1,9})/(?<below>[1-9][0-9]{0,8})(?![0-9/]|[.,][0-9])"                              \
  "|\\\\[dt]?frac\\{(?<minus_above>" DASH ")?(?<above>[0-9]{1,9})\\}\\{(?<below>[1-9][0-9]{0,8})\\})"

#define NUMBER "(?J)" MINUS "?" CURRENCY "?(?:" FRACTION "|" DECIMAL EXPONENT ")"

// The 2 of m^2 is no answer.
#define SKIP_POWERS "\\^\\{?" DASH "?[0-9]+(*SKIP)(*FAIL)|"

enum { STEP_LIMIT = 1 << 20, FRACTION_DECIMALS = 64 };

// Significant digits and a power of ten, such as -125e-1.
static const char *spell(Arena *arena, bool negative, const char *text, long long exponent) {
  char *digits = NEW(arena, char, strlen(text) + 1);
  size_t count = 0;
  for (; *text; text++)
    if (*text >= (count ? '0' : '1') && *text <= '9') digits[count++] = *text;
  for (; count && digits[count - 1] == '0'; exponent++) digits[--count] = '\0';
  return count ? arena_format(arena, "%s%se%lld", negative ? "-" : "", digits, exponent) : "0";
}

static long long integer_in(const Regex *match, const char *group) {
  return strtoll(regex_group(match, group), NULL, 10);
}

// Long division. One that does not end is cut where no other fraction of such terms agrees with it.
static const char *spell_fraction(Arena *arena, const Regex *match, bool negative) {
  long long above = integer_in(match, "above"), below = integer_in(match, "below");
  const char *whole = arena_format(arena, "%lld", integer_in(match, "units") + above / below);
  char decimals[FRACTION_DECIMALS + 1] = "";
  for (size_t i = 0; i < FRACTION_DECIMALS; i++) {
    above = above % below * 10;
    decimals[i] = (char)('0' + above / below);
  }
  return spell(arena, negative, arena_format(arena, "%s%s", whole, decimals), -FRACTION_DECIMALS);
}

static const char *spell_match(Arena *arena, const Regex *match) {
  bool negative = !*regex_group(match, "minus") != !*regex_group(match, "minus_above");
  if (*regex_group(match, "below")) return spell_fraction(arena, match, negative);
  const char *decimals = regex_group(match, "decimals");
  long long exponent = integer_in(match, "exponent") * (*regex_group(match, "shrinks") ? -1 : 1);
  return spell(arena, negative, arena_format(arena, "%s%s", regex_group(match, "whole"), decimals),
               exponent - (long long)strlen(decimals));
}

static const char *last_match(Arena *arena, const char *pattern, const char *text) {
  Error error;
  Regex *regex = regex_compile(arena, pattern, STEP_LIMIT, &error);
  assert(regex);
  const char *last = NULL;
  bool found;
  for (size_t offset = 0; regex_search(regex, text, &offset, &found, &error) && found;)
    last = spell_match(arena, regex);
  return last;
}

const char *number_parse(Arena *arena, const char *text) {
  return last_match(arena, "^\\+?" NUMBER "$", text);
}

const char *number_last(Arena *arena, const char *text) {
  return last_match(arena, SKIP_POWERS NUMBER, text);
}

const char *number_last_after(Arena *arena, const char *text, const char *marker) {
  return last_match(arena, arena_format(arena, "%s[\\s*$]{0,64}%s", marker, NUMBER), text);
}
