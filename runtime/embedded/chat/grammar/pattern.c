#include "runtime/embedded/chat/grammar/pattern.h"

#include "runtime/embedded/chat/grammar/characters.h"
#include "runtime/embedded/chat/template/characters.h"
#include "runtime/embedded/core/support.h"

enum { MAX_GROUP_DEPTH = 32, MAX_COUNT = 1000000 };

#define NO_CHARACTER UINT32_MAX

typedef struct {
  Grammar *grammar;
  const char *at, *end; // a NUL is at the end
  const char *problem;
  unsigned depth;
  CharacterSet set;
} Parser;

// Jumps to the end, which finishes every loop.
static void fail(Parser *parser, const char *problem) {
  if (!parser->problem) parser->problem = problem;
  parser->at = parser->end;
}

static bool accept(Parser *parser, const char *text) {
  bool found = strncmp(parser->at, text, strlen(text)) == 0;
  if (found) parser->at += strlen(text);
  return found;
}

static bool next_is_in(const Parser *parser, const char *set) {
  return *parser->at && strchr(set, *parser->at);
}

static uint32_t read_character(Parser *parser) {
  uint32_t code = 0;
  if (parser->at == parser->end)
    fail(parser, "ends too soon");
  else
    parser->at += utf8_decode(parser->at, (size_t)(parser->end - parser->at), &code);
  return code;
}

static void add_range(Parser *parser, uint32_t low, uint32_t high) {
  CharacterSet *set = &parser->set;
  if (set->count == MAX_SET_RANGES) {
    fail(parser, "has a class of over 128 ranges");
    return;
  }
  set->ranges[set->count][0] = low;
  set->ranges[set->count++][1] = high;
}

// Validators disagree on \d, \s and \w outside ASCII, so those characters are in neither a class nor its
// opposite. Each list is of rising ranges, and ends in 0.
static const uint32_t *shorthand_ranges(char letter, bool widest) {
  static const uint32_t DIGIT[2][5] = {{'0', '9'}, {'0', '9', 0x80, LAST_CHARACTER}};
  static const uint32_t WORD[2][11] = {{'0', '9', 'A', 'Z', '_', '_', 'a', 'z'},
                                       {'0', '9', 'A', 'Z', '_', '_', 'a', 'z', 0x80, LAST_CHARACTER}};
  static const uint32_t NARROW_SPACE[] = {'\t', '\r', ' ', ' ', 0};
  static const uint32_t WIDE_SPACE[] = {'\t',   '\r',   0x1C,   ' ',    0x85,   0x85,   0xA0,   0xA0,
                                        0x1680, 0x1680, 0x2000, 0x200A, 0x2028, 0x2029, 0x202F, 0x202F,
                                        0x205F, 0x205F, 0x3000, 0x3000, 0xFEFF, 0xFEFF, 0};
  if (letter == 's') return widest ? WIDE_SPACE : NARROW_SPACE;
  return letter == 'd' ? DIGIT[widest] : WORD[widest];
}

static void add_shorthand(Parser *parser, char letter) {
  bool is_opposite = letter < 'a';
  uint32_t gap = 0;
  for (const uint32_t *range =
           shorthand_ranges((char)(letter | ('a' - 'A')), is_opposite != parser->set.is_negated);
       *range; range += 2) {
    add_range(parser, is_opposite ? gap : range[0], is_opposite ? range[0] - 1 : range[1]);
    gap = range[1] + 1;
  }
  if (is_opposite && gap <= LAST_CHARACTER) add_range(parser, gap, LAST_CHARACTER);
}

static uint32_t read_hexadecimal(Parser *parser, int digits) {
  uint32_t code = 0;
  while (digits--) {
    uint32_t digit = hex_digit_value(read_character(parser));
    if (digit > 15) fail(parser, "has a malformed \\x or \\u");
    code = code << 4 | digit;
  }
  if (!is_scalar_value(code)) fail(parser, "has an escaped surrogate");
  return code;
}

// Returns a character, or adds a whole class to the set and returns NO_CHARACTER.
static uint32_t read_member(Parser *parser) {
  static const char LETTERS[] = "fnrtv", MEANINGS[] = "\f\n\r\t\v";
  if (!accept(parser, "\\")) return read_character(parser);
  if (next_is_in(parser, "dDsSwW")) {
    add_shorthand(parser, *parser->at++);
    return NO_CHARACTER;
  }
  if (next_is_in(parser, LETTERS)) return (uint32_t)MEANINGS[strchr(LETTERS, *parser->at++) - LETTERS];
  if (accept(parser, "x")) return read_hexadecimal(parser, 2);
  if (accept(parser, "u")) return read_hexadecimal(parser, 4);
  uint32_t code = read_character(parser), lower = code | ('a' - 'A');
  if (is_digit(code) || (lower >= 'a' && lower <= 'z')) fail(parser, "has an escape such as \\b, \\p or \\1");
  return code;
}

static void read_class(Parser *parser) {
  parser->set.is_negated = accept(parser, "^");
  if (next_is_in(parser, "]")) fail(parser, "has an empty class");
  while (!parser->problem && !accept(parser, "]")) {
    uint32_t low = read_member(parser), high = low;
    if (low == NO_CHARACTER) continue;
    if (strncmp(parser->at, "-]", 2) != 0 && accept(parser, "-")) high = read_member(parser);
    if (high < low || high == NO_CHARACTER) fail(parser, "has a malformed range");
    add_range(parser, low, high);
  }
}

static Part read_set(Parser *parser, Part next) {
  parser->set.count = 0;
  parser->set.is_negated = accept(parser, ".");
  if (parser->set.is_negated) {
    add_range(parser, '\n', '\n');
    add_range(parser, '\r', '\r');
    add_range(parser, 0x2028, 0x2029);
  } else if (accept(parser, "[")) {
    read_class(parser);
  } else if (next_is_in(parser, "^$")) {
    fail(parser, "has an anchor inside it");
  } else if (next_is_in(parser, "*+?{")) {
    fail(parser, "has nothing to repeat");
  } else {
    uint32_t code = read_member(parser);
    if (code != NO_CHARACTER) add_range(parser, code, code);
  }
  return parser->problem ? PART_NEVER : string_character(parser->grammar, &parser->set, next);
}

static Part read_alternatives(Parser *parser, Part next, bool *can_be_empty);

static Part read_group(Parser *parser, Part next, bool *can_be_empty) {
  bool looks_behind = accept(parser, "?<=") || accept(parser, "?<!");
  if (!looks_behind && (accept(parser, "?<") || accept(parser, "?P<")))
    while (!parser->problem && read_character(parser) != '>') continue;
  else if (looks_behind || (!accept(parser, "?:") && accept(parser, "?")))
    fail(parser, "has a lookaround or a flag");
  if (++parser->depth > MAX_GROUP_DEPTH) fail(parser, "has groups over 32 deep");
  Part part = read_alternatives(parser, next, can_be_empty);
  parser->depth--;
  if (!accept(parser, ")")) fail(parser, "lacks a )");
  return part;
}

static uint32_t read_count(Parser *parser) {
  if (!is_digit((uint8_t)*parser->at)) fail(parser, "has a malformed count");
  uint32_t count = 0;
  while (is_digit((uint8_t)*parser->at)) {
    count = count * 10 + (uint32_t)(*parser->at++ - '0');
    if (count > MAX_COUNT) fail(parser, "has a count of over a million");
  }
  return count;
}

static void read_quantifier(Parser *parser, uint32_t *least, uint32_t *most) {
  if (next_is_in(parser, "*+?")) {
    *least = *parser->at == '+';
    *most = *parser->at++ == '?' ? 1 : UNBOUNDED;
  } else if (accept(parser, "{")) {
    *least = *most = read_count(parser);
    if (accept(parser, ",")) *most = next_is_in(parser, "}") ? UNBOUNDED : read_count(parser);
    if (!accept(parser, "}") || *most < *least) fail(parser, "has a malformed count");
  } else {
    return;
  }
  accept(parser, "?"); // laziness does not change what matches
}

static Part read_term(Parser *parser, Part next, bool *can_be_empty) {
  Grammar *grammar = parser->grammar;
  Part rule = rule_declare(grammar);
  *can_be_empty = false;
  grammar_define(grammar, rule,
                 accept(parser, "(") ? read_group(parser, rule_end(rule), can_be_empty)
                                     : read_set(parser, rule_end(rule)));
  uint32_t least = 1, most = 1;
  read_quantifier(parser, &least, &most);
  *can_be_empty |= least == 0;
  if (least > 1 || (most != 1 && most != UNBOUNDED))
    return part_repeat(grammar, rule, *can_be_empty ? 0 : least, most, next);
  // With nothing to count, plain jumps make fewer states.
  grammar_define(grammar, rule_end(rule), most == 1 ? next : grammar_either(grammar, rule, next));
  return least ? rule : grammar_either(grammar, rule, next);
}

// Outside groups, an end that has no anchor is open to any text.
static Part open_end(Parser *parser, const char *anchor, Part next) {
  if (parser->depth || accept(parser, anchor)) return next;
  return part_repeat(parser->grammar, parser->grammar->character, 0, UNBOUNDED, next);
}

static Part read_sequence(Parser *parser, Part next, bool *can_be_empty) {
  Grammar *grammar = parser->grammar;
  Part tail = grammar_declare(grammar), start = open_end(parser, "^", tail);
  *can_be_empty = true;
  while (parser->at < parser->end && !next_is_in(parser, parser->depth ? "|)" : "|)$")) {
    Part rest = grammar_declare(grammar);
    bool term_can_be_empty;
    grammar_define(grammar, tail, read_term(parser, rest, &term_can_be_empty));
    *can_be_empty &= term_can_be_empty;
    tail = rest;
  }
  grammar_define(grammar, tail, open_end(parser, "$", next));
  return start;
}

static Part read_alternatives(Parser *parser, Part next, bool *can_be_empty) {
  Part part = PART_NEVER;
  do {
    bool sequence_can_be_empty;
    part = grammar_either(parser->grammar, part, read_sequence(parser, next, &sequence_can_be_empty));
    *can_be_empty |= sequence_can_be_empty;
  } while (accept(parser, "|"));
  return part;
}

Part pattern_compile(Grammar *grammar, const char *pattern, size_t size, Part next, const char **problem) {
  Parser parser = {grammar, pattern, pattern + size};
  Part part = read_alternatives(&parser, next, &(bool){false});
  if (parser.at < parser.end) fail(&parser, *parser.at == ')' ? "lacks a (" : "has an anchor inside it");
  *problem = parser.problem;
  return part;
}
