// Parses a regular expression into a tree of terms.
#include "runtime/embedded/chat/schema/regex.h"

#include "runtime/embedded/core/support.h"

enum { MAX_GROUP_DEPTH = 32, MAX_COUNT = 1000000, MAX_REFERENCE = 9, CASE_BIT = 'a' - 'A' };

#define NO_CHARACTER UINT32_MAX

typedef struct {
  Vm *vm;
  Value text;
  bool is_wary;
  uint32_t at;
  const char *problem;
  bool ignores_case, dot_is_any;
  unsigned depth, group_count;
  Term *groups[MAX_REFERENCE + 1]; // by number, once they are closed
} Parser;

static bool is_over(const Parser *parser) { return parser->at == parser->text.count || parser->vm->status; }

// Jumps to the end, which finishes every loop.
static void fail(Parser *parser, const char *problem) {
  if (!parser->problem) parser->problem = problem;
  parser->at = parser->text.count;
}

// 0 past the end.
static uint32_t peek(const Parser *parser, uint32_t ahead) {
  return parser->at + ahead < parser->text.count ? code_of(parser->text.chars[parser->at + ahead]) : 0;
}

static bool accept(Parser *parser, const char *text) {
  uint32_t size = 0;
  for (; text[size]; size++)
    if (peek(parser, size) != (uint8_t)text[size]) return false;
  parser->at += size;
  return true;
}

static bool next_is_in(const Parser *parser, const char *set) {
  uint32_t code = peek(parser, 0);
  return code && code < 0x80 && strchr(set, (int)code);
}

static uint32_t read_character(Parser *parser) {
  uint32_t code = peek(parser, 0);
  if (is_over(parser))
    fail(parser, "ends too soon");
  else
    parser->at++;
  return code;
}

// The text before the next `closer`, past which it moves.
static Value read_until(Parser *parser, char closer) {
  uint32_t start = parser->at;
  while (!parser->problem && read_character(parser) != (uint8_t)closer) continue;
  return string_slice(parser->text, start, parser->problem ? start : parser->at - 1);
}

// Sets

static void add_range(Parser *parser, CharacterSet *set, uint32_t first, uint32_t last) {
  CharacterRange *ranges = vm_reserve(parser->vm, set->ranges, set->count, 1, &set->capacity, sizeof *ranges);
  if (!ranges || first > last) return;
  set->ranges = ranges;
  ranges[set->count++] = (CharacterRange){first, last};
}

// The list is of rising ranges, and ends in 0. With `is_wide`, all that is not ASCII counts as listed too.
static void add_list(Parser *parser, CharacterSet *set, const uint32_t *list, bool is_wide,
                     bool is_opposite) {
  uint32_t gap = 0;
  for (; *list && (!is_wide || *list < 0x80); gap = list[1] + 1, list += 2)
    add_range(parser, set, is_opposite ? gap : list[0], is_opposite ? list[0] - 1 : list[1]);
  if (is_opposite) add_range(parser, set, gap, is_wide ? 0x7F : LAST_CHARACTER);
  if (is_wide && !is_opposite) add_range(parser, set, 0x80, LAST_CHARACTER);
}

// \d, \s, \w, \p and their opposites.
static void read_shorthand(Parser *parser, CharacterSet *set) {
  static const uint32_t DIGIT[] = {'0', '9', 0}, WORD[] = {'0', '9', 'A', 'Z', '_', '_', 'a', 'z', 0};
  static const uint32_t NARROW_SPACE[] = {'\t', '\r', ' ', ' ', 0};
  static const uint32_t SPACE[] = {'\t',   '\r',   ' ',    ' ',    0xA0,   0xA0,   0x1680,
                                   0x1680, 0x2000, 0x200A, 0x2028, 0x2029, 0x202F, 0x202F,
                                   0x205F, 0x205F, 0x3000, 0x3000, 0xFEFF, 0xFEFF, 0};
  static const uint32_t WIDE_SPACE[] = {'\t',   '\r',   0x1C,   ' ',    0x85,   0x85,   0xA0,   0xA0,
                                        0x1680, 0x1680, 0x2000, 0x200A, 0x2028, 0x2029, 0x202F, 0x202F,
                                        0x205F, 0x205F, 0x3000, 0x3000, 0xFEFF, 0xFEFF, 0};
  uint32_t letter = read_character(parser);
  bool is_opposite = letter < 'a', is_excluded = is_opposite != set->is_negated;
  letter |= CASE_BIT;
  if (letter == 's') {
    add_list(parser, set,
             !parser->is_wary ? SPACE
             : is_excluded    ? WIDE_SPACE
                              : NARROW_SPACE,
             false, is_opposite);
  } else if (letter != 'p') {
    add_list(parser, set, letter == 'd' ? DIGIT : WORD, parser->is_wary && is_excluded, is_opposite);
  } else {
    const uint32_t *list = accept(parser, "{") ? unicode_property(read_until(parser, '}')) : NULL;
    if (list)
      add_list(parser, set, list, is_excluded, is_opposite);
    else
      fail(parser, "has a \\p class that is not known");
  }
}

static uint32_t read_hexadecimal(Parser *parser, int digits) {
  bool has_braces = accept(parser, "{");
  uint32_t code = 0;
  while (!parser->problem && (has_braces ? !accept(parser, "}") : digits-- > 0)) {
    uint32_t digit = hex_digit_value(read_character(parser));
    code = code << 4 | digit;
    if (digit > 15 || code > LAST_CHARACTER) fail(parser, "has a malformed \\x or \\u");
  }
  return code;
}

// Returns a character, or adds a whole class to the set and returns NO_CHARACTER.
static uint32_t read_member(Parser *parser, CharacterSet *set) {
  static const char LETTERS[] = "bfnrtv0", MEANINGS[] = "\b\f\n\r\t\v";
  if (!accept(parser, "\\")) return read_character(parser);
  if (next_is_in(parser, "dDsSwWpP")) {
    read_shorthand(parser, set);
    return NO_CHARACTER;
  }
  if (next_is_in(parser, LETTERS))
    return (uint32_t)MEANINGS[strchr(LETTERS, (int)read_character(parser)) - LETTERS];
  if (accept(parser, "x")) return read_hexadecimal(parser, 2);
  if (accept(parser, "u")) {
    uint32_t unit = read_hexadecimal(parser, 4);
    if (unit < 0xD800 || unit >= 0xDC00 || !accept(parser, "\\u")) return unit;
    return 0x10000 + ((unit & 0x3FF) << 10) + (read_hexadecimal(parser, 4) & 0x3FF);
  }
  uint32_t code = read_character(parser), lower = code | CASE_BIT;
  if (is_digit(code) || (lower >= 'a' && lower <= 'z')) fail(parser, "has an escape that is not known");
  return code;
}

static void add_members(Parser *parser, CharacterSet *set, uint32_t first, uint32_t last) {
  add_range(parser, set, first, last);
  if (!parser->ignores_case) return;
  add_range(parser, set, larger(first, 'A') + CASE_BIT, smaller(last, 'Z') + CASE_BIT);
  if (last >= 'a') add_range(parser, set, larger(first, 'a') - CASE_BIT, smaller(last, 'z') - CASE_BIT);
}

static void read_class(Parser *parser, CharacterSet *set) {
  set->is_negated = accept(parser, "^");
  while (!parser->problem && !accept(parser, "]")) {
    if (accept(parser, "[:")) fail(parser, "has a POSIX class");
    uint32_t first = read_member(parser, set), last = first;
    if (first == NO_CHARACTER) continue;
    if (peek(parser, 1) != ']' && accept(parser, "-")) last = read_member(parser, set);
    if (last == NO_CHARACTER) { // as in [+-\d]
      last = first;
      add_range(parser, set, '-', '-');
    }
    if (last < first) fail(parser, "has a malformed range");
    add_members(parser, set, first, last);
  }
}

static void read_set(Parser *parser, CharacterSet *set) {
  static const uint32_t LINE_ENDS[] = {'\n', '\n', '\r', '\r', 0x2028, 0x2029, 0};
  if (accept(parser, ".")) {
    set->is_negated = true;
    if (!parser->dot_is_any) add_list(parser, set, LINE_ENDS, false, false);
  } else if (accept(parser, "[")) {
    read_class(parser, set);
  } else if (next_is_in(parser, "*+?")) {
    fail(parser, "has nothing to repeat");
  } else {
    uint32_t code = read_member(parser, set);
    if (code != NO_CHARACTER) add_members(parser, set, code, code);
  }
}

// Terms

static void read_branches(Parser *parser, Term *group);

static void read_group(Parser *parser, Term *term) {
  static const char LOOKS[][4] = {"?=", "?!", "?<=", "?<!"};
  unsigned look = 0, number = 0;
  while (look < COUNT_OF(LOOKS) && !accept(parser, LOOKS[look])) look++;
  term->kind = look < 2 ? TERM_LOOKAHEAD : look < 4 ? TERM_LOOKBEHIND : TERM_GROUP;
  term->is_negated = look % 2;
  if (term->kind == TERM_GROUP && !accept(parser, "?:")) {
    number = ++parser->group_count;
    if (accept(parser, "?<") || accept(parser, "?P<")) read_until(parser, '>');
    if (accept(parser, "?")) fail(parser, "has a flag other than a leading (?i) or (?s)");
  }
  if (++parser->depth > MAX_GROUP_DEPTH) fail(parser, "has groups over 32 deep");
  read_branches(parser, term);
  parser->depth--;
  if (!accept(parser, ")")) fail(parser, "lacks a )");
  if (number <= MAX_REFERENCE) parser->groups[number] = term;
}

static void read_backreference(Parser *parser, Term *term) {
  parser->at++;
  Term *group = parser->groups[read_character(parser) - '0'];
  if (group && !is_digit(peek(parser, 0)))
    group->is_referenced = true;
  else
    fail(parser, "has a backreference to none of the first nine groups before it");
  term->kind = TERM_BACKREFERENCE;
  term->referent = group;
  term->can_be_empty = true;
}

static uint32_t read_count(Parser *parser) {
  uint32_t count = 0;
  while (is_digit(peek(parser, 0)) && !is_over(parser)) {
    count = count * 10 + read_character(parser) - '0';
    if (count > MAX_COUNT) fail(parser, "has a count of over a million");
  }
  return count;
}

// A brace that begins no count stands for itself.
static void read_quantifier(Parser *parser, Term *term) {
  if (next_is_in(parser, "*+?")) {
    uint32_t sign = read_character(parser);
    term->least = sign == '+';
    term->most = sign == '?' ? 1 : UNBOUNDED;
  } else if ((is_digit(peek(parser, 1)) || peek(parser, 1) == ',') && accept(parser, "{")) {
    term->least = term->most = read_count(parser);
    if (accept(parser, ",")) term->most = next_is_in(parser, "}") ? UNBOUNDED : read_count(parser);
    if (!accept(parser, "}") || term->most < term->least) fail(parser, "has a malformed count");
  } else {
    return;
  }
  accept(parser, "?"); // laziness does not change what matches
}

static void read_term(Parser *parser, Term *term) {
  if (accept(parser, "^") || accept(parser, "\\A")) {
    term->kind = TERM_START;
  } else if (accept(parser, "$") || accept(parser, "\\z") || accept(parser, "\\Z")) {
    term->kind = TERM_END;
  } else if ((term->is_negated = accept(parser, "\\B")) || accept(parser, "\\b")) {
    term->kind = TERM_WORD_BOUNDARY;
  } else if (peek(parser, 0) == '\\' && peek(parser, 1) >= '1' && peek(parser, 1) <= '9') {
    read_backreference(parser, term);
  } else if (accept(parser, "(")) {
    read_group(parser, term);
  } else {
    read_set(parser, &term->set);
  }
  if (term->kind >= TERM_START)
    term->can_be_empty = true;
  else
    read_quantifier(parser, term);
}

// Returns whether it can be empty.
static bool read_branch(Parser *parser, Branch *branch) {
  bool can_be_empty = true;
  while (!is_over(parser) && !next_is_in(parser, "|)")) {
    Term *term = vm_allocate(parser->vm, 1, sizeof *term), *previous = branch->last;
    if (!term) break;
    *term = (Term){.least = 1, .most = 1, .previous = previous};
    term->is_leading = !previous || (previous->is_leading && previous->kind >= TERM_START);
    *(previous ? &previous->next : &branch->first) = branch->last = term;
    read_term(parser, term);
    can_be_empty &= term->can_be_empty || term->least == 0;
  }
  return can_be_empty;
}

static void read_branches(Parser *parser, Term *group) {
  do {
    Branch *branch = vm_allocate(parser->vm, 1, sizeof *branch);
    if (!branch) return;
    *branch = (Branch){.other = group->branches};
    group->branches = branch;
    group->can_be_empty |= read_branch(parser, branch);
  } while (accept(parser, "|"));
}

static void read_flags(Parser *parser) {
  if (!accept(parser, "(?")) return;
  while (next_is_in(parser, "isu") && !is_over(parser)) {
    uint32_t flag = read_character(parser);
    parser->ignores_case |= flag == 'i';
    parser->dot_is_any |= flag == 's';
  }
  if (!accept(parser, ")")) parser->at = 0;
}

const Term *regex_parse(Vm *vm, Value pattern, bool is_wary, const char **problem) {
  *problem = NULL;
  Term *whole = vm_allocate(vm, 1, sizeof *whole);
  if (!whole) return NULL;
  *whole = (Term){TERM_GROUP, .is_leading = true, .least = 1, .most = 1};
  Parser parser = {vm, pattern, is_wary};
  read_flags(&parser);
  read_branches(&parser, whole);
  if (!is_over(&parser)) fail(&parser, "lacks a (");
  if (vm->status) return NULL;
  *problem = parser.problem;
  return parser.problem ? NULL : whole;
}
