// Parses a regular expression by recursive descent.
#include "compiler/tokenizer/pattern.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 32, MAX_REPEAT = 1000, ASCII_END = 0x80, LONG_S = 0x17f, KELVIN_SIGN = 0x212a };

typedef struct {
  Arena *arena;
  Error *error;
  const char *at;
  int depth;
  bool ignore_case;
} Parser;

static bool accept(Parser *parser, const char *text) {
  size_t size = strlen(text);
  if (strncmp(parser->at, text, size) != 0) return false;
  parser->at += size;
  return true;
}

static bool at_one_of(const Parser *parser, const char *characters) {
  return *parser->at && strchr(characters, *parser->at);
}

static bool refuse(const Parser *parser, const char *what) {
  if (!*parser->at) return fail(parser->error, "%s at the end of the pattern is not supported", what);
  return fail(parser->error, "%s is not supported, at `%s`", what, parser->at);
}

static Pattern *new_pattern(Arena *arena, PatternKind kind) {
  Pattern *pattern = NEW(arena, Pattern, 1);
  pattern->kind = kind;
  return pattern;
}

static void add_all(Arena *arena, CharSet *set, CharSet more) {
  for (size_t i = 0; i < more.count; i++) unicode_set_add(arena, set, more.items[i].begin, more.items[i].end);
}

static bool is_ascii_letter(uint32_t code) { return (code | 0x20) >= 'a' && (code | 0x20) <= 'z'; }

static bool fold_case(Parser *parser, CharSet *set) {
  for (size_t i = 0; i < set->count; i++)
    if (set->items[i].end > ASCII_END) return refuse(parser, "ignoring case beyond ASCII");
  for (uint32_t upper = 'A'; upper <= 'Z'; upper++) {
    uint32_t lower = upper | 0x20;
    if (!unicode_set_contains(*set, upper) && !unicode_set_contains(*set, lower)) continue;
    unicode_set_add(parser->arena, set, upper, upper + 1);
    unicode_set_add(parser->arena, set, lower, lower + 1);
    if (lower == 's') unicode_set_add(parser->arena, set, LONG_S, LONG_S + 1);
    if (lower == 'k') unicode_set_add(parser->arena, set, KELVIN_SIGN, KELVIN_SIGN + 1);
  }
  return true;
}

// Without regard to case, these pairs also match a single character: a sharp s or a ligature.
static bool at_ligature(const Parser *parser) {
  static const char pairs[][3] = {"ss", "st", "ff", "fi", "fl"};
  for (size_t i = 0; i < COUNT_OF(pairs); i++)
    if ((parser->at[0] | 0x20) == pairs[i][0] && (parser->at[1] | 0x20) == pairs[i][1]) return true;
  return false;
}

static bool parse_hexadecimal(Parser *parser, size_t digits, uint32_t limit, uint32_t *code) {
  if (!digits || digits > 8 || strspn(parser->at, "0123456789abcdefABCDEF") < digits)
    return refuse(parser, "a malformed character code");
  *code = (uint32_t)strtoul(arena_format(parser->arena, "%.*s", (int)digits, parser->at), NULL, 16);
  if (*code >= limit) return refuse(parser, "this character code");
  parser->at += digits;
  return true;
}

// A character that stands for itself, or an escape for one.
static bool parse_character(Parser *parser, uint32_t *code) {
  static const char letters[] = "tnrfv";
  static const char controls[] = "\t\n\r\f\v";
  if (accept(parser, "\\u")) return parse_hexadecimal(parser, 4, UNICODE_END, code);
  if (accept(parser, "\\x{"))
    return parse_hexadecimal(parser, strcspn(parser->at, "}"), UNICODE_END, code) &&
           (accept(parser, "}") || refuse(parser, "an unclosed character code"));
  if (accept(parser, "\\x")) return parse_hexadecimal(parser, 2, ASCII_END, code);
  if (*parser->at == '\\') {
    char escaped = parser->at[1];
    const char *letter = escaped ? strchr(letters, escaped) : NULL;
    if (letter) {
      *code = (uint8_t)controls[letter - letters];
      parser->at += 2;
      return true;
    }
    if (!escaped || is_ascii_letter((uint8_t)escaped) || (escaped >= '0' && escaped <= '9'))
      return refuse(parser, "this escape");
    parser->at++;
  }
  *code = unicode_read(&parser->at);
  return true;
}

static bool at_property(const Parser *parser) {
  return parser->at[0] == '\\' && parser->at[1] && strchr("sSdDpP", parser->at[1]);
}

static bool parse_property(Parser *parser, CharSet *set) {
  bool negated = strchr("SDP", parser->at[1]);
  CharSet members;
  if (accept(parser, "\\s") || accept(parser, "\\S")) {
    members = unicode_flagged(parser->arena, UNICODE_SPACE);
  } else if (accept(parser, "\\d") || accept(parser, "\\D")) {
    members = unicode_category(parser->arena, "Nd");
  } else {
    const char *close = strchr(parser->at, '}');
    if (parser->at[2] != '{' || !close) return refuse(parser, "a property without braces");
    const char *name = parser->at + strlen("\\p{");
    members = unicode_category(parser->arena, arena_format(parser->arena, "%.*s", (int)(close - name), name));
    if (!members.count) return refuse(parser, "a property that is not a general category");
    parser->at = close + 1;
  }
  add_all(parser->arena, set, negated ? unicode_set_complement(parser->arena, members) : members);
  return true;
}

static bool parse_range(Parser *parser, CharSet *set) {
  uint32_t first = 0;
  if (!parse_character(parser, &first)) return false;
  uint32_t last = first;
  if (parser->at[0] == '-' && parser->at[1] && parser->at[1] != ']') {
    parser->at++;
    if (*parser->at == '[') return refuse(parser, "a range that ends in a class");
    if (!parse_character(parser, &last)) return false;
    if (last < first) return refuse(parser, "a backward range");
  }
  unicode_set_add(parser->arena, set, first, last + 1);
  return true;
}

// Adds a class, from after its opening bracket, to `set`.
static bool parse_class(Parser *parser, CharSet *set) {
  if (++parser->depth > MAX_DEPTH) return refuse(parser, "nesting this deep");
  bool negated = accept(parser, "^");
  CharSet members = {0};
  do {
    if (!*parser->at) return refuse(parser, "an unclosed class");
    if (strncmp(parser->at, "&&", 2) == 0) return refuse(parser, "class intersection");
    if (strncmp(parser->at, "[:", 2) == 0) return refuse(parser, "a POSIX class");
    bool parsed;
    if (accept(parser, "["))
      parsed = parse_class(parser, &members);
    else
      parsed = at_property(parser) ? parse_property(parser, &members) : parse_range(parser, &members);
    if (!parsed) return false;
  } while (!accept(parser, "]"));
  parser->depth--;
  if (parser->ignore_case && !fold_case(parser, &members)) return false;
  add_all(parser->arena, set, negated ? unicode_set_complement(parser->arena, members) : members);
  return true;
}

// Anything that matches exactly one character.
static bool parse_set(Parser *parser, CharSet *set) {
  if (at_one_of(parser, "^$")) return refuse(parser, "an anchor");
  if (at_one_of(parser, "?*+{")) return refuse(parser, "a lazy, possessive or stray quantifier");
  if (accept(parser, "[")) return parse_class(parser, set);
  if (accept(parser, ".")) {
    unicode_set_add(parser->arena, set, 0, '\n');
    unicode_set_add(parser->arena, set, '\n' + 1, UNICODE_END);
    return true;
  }
  if (parser->ignore_case && at_ligature(parser)) return refuse(parser, "ignoring the case of a ligature");
  if (at_property(parser)) {
    if (!parse_property(parser, set)) return false;
  } else {
    uint32_t code = 0;
    if (!parse_character(parser, &code)) return false;
    unicode_set_add(parser->arena, set, code, code + 1);
  }
  return !parser->ignore_case || fold_case(parser, set);
}

static bool parse_choice(Parser *parser, Pattern *choice);

// A group, from after its opening parenthesis.
static bool parse_group(Parser *parser, Pattern *group) {
  if (++parser->depth > MAX_DEPTH) return refuse(parser, "nesting this deep");
  bool ignored_case = parser->ignore_case;
  bool negative = accept(parser, "?!");
  if (negative || accept(parser, "?=")) {
    group->kind = negative ? PATTERN_NOT_BEFORE : PATTERN_BEFORE;
    bool single = *parser->at && !at_one_of(parser, "()|");
    if (single && !parse_set(parser, &group->set)) return false;
    if (!single || *parser->at != ')') return refuse(parser, "looking ahead by other than one character");
  } else {
    if (accept(parser, "?i:"))
      parser->ignore_case = true;
    else if (!accept(parser, "?:") && *parser->at == '?')
      return refuse(parser, "this kind of group");
    if (!parse_choice(parser, group)) return false;
  }
  parser->ignore_case = ignored_case;
  parser->depth--;
  return accept(parser, ")") || refuse(parser, "an unclosed group");
}

static bool parse_count(Parser *parser, uint32_t *count) {
  if (!at_one_of(parser, "0123456789")) return false;
  char *end;
  unsigned long value = strtoul(parser->at, &end, 10);
  if (value > MAX_REPEAT) return false;
  *count = (uint32_t)value;
  parser->at = end;
  return true;
}

static bool parse_quantifier(Parser *parser, Pattern *repeat) {
  repeat->least = *parser->at == '+';
  repeat->most = *parser->at == '?' ? 1 : PATTERN_UNBOUNDED;
  if (*parser->at++ != '{') return true;
  bool has_least = parse_count(parser, &repeat->least);
  bool has_most = false;
  if (accept(parser, ","))
    has_most = parse_count(parser, &repeat->most);
  else
    repeat->most = repeat->least;
  bool valid = (has_least || has_most) && repeat->least <= repeat->most && accept(parser, "}");
  return valid || refuse(parser, "this repeat count");
}

static bool parse_sequence(Parser *parser, Pattern *sequence) {
  while (*parser->at && !at_one_of(parser, "|)")) {
    Pattern *part = new_pattern(parser->arena, PATTERN_CHARACTER);
    if (!(accept(parser, "(") ? parse_group(parser, part) : parse_set(parser, &part->set))) return false;
    if (at_one_of(parser, "?*+{")) {
      if (pattern_can_be_empty(part)) return refuse(parser, "repeating what may be empty");
      Pattern *repeat = new_pattern(parser->arena, PATTERN_REPEAT);
      PUSH(parser->arena, repeat->parts, part);
      if (!parse_quantifier(parser, repeat)) return false;
      part = repeat;
    }
    PUSH(parser->arena, sequence->parts, part);
  }
  return true;
}

static bool parse_choice(Parser *parser, Pattern *choice) {
  choice->kind = PATTERN_CHOICE;
  do {
    Pattern *sequence = new_pattern(parser->arena, PATTERN_SEQUENCE);
    if (!parse_sequence(parser, sequence)) return false;
    PUSH(parser->arena, choice->parts, sequence);
  } while (accept(parser, "|"));
  return true;
}

const Pattern *pattern_parse(Arena *arena, const char *regex, Error *error) {
  Parser parser = {arena, error, regex};
  Pattern *pattern = new_pattern(arena, PATTERN_CHOICE);
  if (!parse_choice(&parser, pattern)) return NULL;
  if (!*parser.at) return pattern;
  refuse(&parser, "an unopened group");
  return NULL;
}

const Pattern *pattern_literal(Arena *arena, const char *text) {
  Pattern *sequence = new_pattern(arena, PATTERN_SEQUENCE);
  while (*text) {
    Pattern *character = new_pattern(arena, PATTERN_CHARACTER);
    uint32_t code = unicode_read(&text);
    unicode_set_add(arena, &character->set, code, code + 1);
    PUSH(arena, sequence->parts, character);
  }
  return sequence;
}

bool pattern_can_be_empty(const Pattern *pattern) {
  size_t empty_parts = 0;
  for (size_t i = 0; i < pattern->parts.count; i++)
    empty_parts += pattern_can_be_empty(pattern->parts.items[i]);
  switch (pattern->kind) {
  case PATTERN_CHARACTER: return false;
  case PATTERN_SEQUENCE: return empty_parts == pattern->parts.count;
  case PATTERN_CHOICE: return empty_parts > 0;
  case PATTERN_REPEAT: return empty_parts > 0 || pattern->least == 0;
  default: return true;
  }
}
