// Recursive descent, with Jinja's own grammar and precedence. After the first error the parser sees only the
// end of the input, so every rule soon returns some node, which nobody uses.
#include "compiler/template/jinja_parser.h"

#include "compiler/template/jinja_lexer.h"

#include <string.h>

enum { MAX_DEPTH = 300 };

typedef struct {
  Arena *arena;
  Error *error;
  const JinjaToken *token;
  unsigned depth;
  unsigned loop_mentions;
  bool failed;
} Parser;

#define NODE(p, kind, ...) JINJA_NODE((p)->arena, kind, (p)->token->line, __VA_ARGS__)

static JinjaNode *leaf(Parser *p, JinjaKind kind) {
  return jinja_node(p->arena, kind, p->token->line, 0, NULL);
}
static JinjaNode *literal(Parser *p, const char *json) {
  return jinja_literal(p->arena, p->token->line, json);
}

static void add_child(Parser *p, JinjaNode *parent, JinjaNode *child) {
  PUSH(p->arena, parent->children, child);
}

static JinjaNode *refuse(Parser *p, unsigned line, const char *problem) {
  static const JinjaToken end = {.kind = JINJA_TOKEN_END, .text = ""};
  if (!p->failed) fail(p->error, "line %u: %s", line, problem);
  p->failed = true;
  p->token = &end;
  return literal(p, "null");
}

static JinjaNode *expected(Parser *p, const char *what) {
  const char *found =
      p->token->kind == JINJA_TOKEN_END ? "the end" : arena_format(p->arena, "'%.40s'", p->token->text);
  return refuse(p, p->token->line, arena_format(p->arena, "expected %s, found %s", what, found));
}

static bool token_is(const JinjaToken *token, const char *word) {
  return (token->kind == JINJA_TOKEN_NAME || token->kind == JINJA_TOKEN_SYMBOL) &&
         strcmp(token->text, word) == 0;
}

static bool at(const Parser *p, const char *word) { return token_is(p->token, word); }

static bool accept(Parser *p, const char *word) {
  if (!at(p, word)) return false;
  p->token++;
  return true;
}

static bool accept_pair(Parser *p, const char *first, const char *second) {
  if (!at(p, first) || !token_is(p->token + 1, second)) return false;
  p->token += 2;
  return true;
}

static void expect(Parser *p, const char *word) {
  if (!accept(p, word)) expected(p, arena_format(p->arena, "'%s'", word));
}

static const char *expect_name(Parser *p) {
  if (p->token->kind == JINJA_TOKEN_NAME) return p->token++->text;
  expected(p, "a name");
  return "";
}

static JinjaNode *nested(Parser *p, JinjaNode *(*rule)(Parser *)) {
  if (p->depth == MAX_DEPTH) return refuse(p, p->token->line, "the template is nested too deeply");
  p->depth++;
  JinjaNode *node = rule(p);
  p->depth--;
  return node;
}

// Whether another item follows in a list that may end with a comma. Takes the closer if none does.
static bool more_items(Parser *p, const JinjaNode *list, size_t given, const char *closer) {
  if (list->children.count > given && !at(p, closer) && !accept(p, ","))
    expected(p, arena_format(p->arena, "',' or '%s'", closer));
  return !p->failed && !accept(p, closer);
}

// Expressions

static JinjaNode *parse_conditional(Parser *p);
static JinjaNode *parse_expression(Parser *p) { return nested(p, parse_conditional); }

static JinjaNode *negated(Parser *p, JinjaNode *node) {
  return jinja_operator(p->arena, BUILTIN_negation, node, NULL);
}

// One item, or a tuple of those separated by commas.
static JinjaNode *parse_tuple(Parser *p, JinjaNode *(*item)(Parser *)) {
  JinjaNode *first = item(p);
  if (!at(p, ",")) return first;
  JinjaNode *tuple = NODE(p, JINJA_TUPLE, first);
  while (accept(p, ",") && !at(p, ")") && !at(p, "}}") && !at(p, "%}") && !at(p, "in"))
    add_child(p, tuple, item(p));
  return tuple;
}

static JinjaNode *parse_name(Parser *p) {
  JinjaNode *node = leaf(p, JINJA_NAME);
  node->name = expect_name(p);
  p->loop_mentions += strcmp(node->name, "loop") == 0;
  return node;
}

static JinjaNode *parse_strings(Parser *p) {
  unsigned line = p->token->line;
  Bytes text = {0};
  for (; p->token->kind == JINJA_TOKEN_STRING; p->token++)
    bytes_append(p->arena, &text, p->token->text, p->token->size);
  bytes_append(p->arena, &text, NULL, 1);
  return jinja_string(p->arena, line, (const char *)text.items, text.count - 1);
}

static JinjaNode *parse_collection(Parser *p, JinjaKind kind, const char *closer) {
  JinjaNode *node = leaf(p, kind);
  while (more_items(p, node, 0, closer)) {
    add_child(p, node, parse_expression(p));
    if (kind != JINJA_DICT) continue;
    expect(p, ":");
    add_child(p, node, parse_expression(p));
  }
  return node;
}

static JinjaNode *parse_primary(Parser *p) {
  if (accept(p, "true") || accept(p, "True")) return literal(p, "true");
  if (accept(p, "false") || accept(p, "False")) return literal(p, "false");
  if (accept(p, "none") || accept(p, "None")) return literal(p, "null");
  if (p->token->kind == JINJA_TOKEN_NAME) return parse_name(p);
  if (p->token->kind == JINJA_TOKEN_STRING) return parse_strings(p);
  if (p->token->kind == JINJA_TOKEN_NUMBER) return literal(p, p->token++->text);
  if (accept(p, "[")) return parse_collection(p, JINJA_LIST, "]");
  if (accept(p, "{")) return parse_collection(p, JINJA_DICT, "}");
  if (accept_pair(p, "(", ")")) return leaf(p, JINJA_TUPLE);
  if (!accept(p, "(")) return expected(p, "a value");
  JinjaNode *node = parse_tuple(p, parse_expression);
  expect(p, ")");
  return node;
}

// Reads a name, and arguments if there are any. `subject` may be NULL.
static JinjaNode *parse_call(Parser *p, JinjaKind kind, JinjaNode *subject) {
  JinjaNode *call = subject ? NODE(p, kind, subject) : leaf(p, kind);
  call->name = expect_name(p);
  if (!accept(p, "(")) return call;
  while (more_items(p, call, subject != NULL, ")")) {
    if (at(p, "*") || at(p, "**")) refuse(p, p->token->line, "* and ** arguments are not supported");
    const char *keyword = NULL;
    if (p->token->kind == JINJA_TOKEN_NAME && token_is(p->token + 1, "=")) {
      keyword = p->token->text;
      p->token += 2;
    }
    JinjaNode *argument = parse_expression(p);
    argument->keyword = keyword;
    add_child(p, call, argument);
  }
  return call;
}

static bool at_call(const Parser *p) {
  return p->token->kind == JINJA_TOKEN_NAME && token_is(p->token + 1, "(");
}

static JinjaNode *parse_attribute(Parser *p, JinjaNode *subject) {
  if (at_call(p)) return parse_call(p, JINJA_METHOD, subject);
  if (p->token->kind == JINJA_TOKEN_NUMBER)
    return jinja_operator(p->arena, BUILTIN_get, subject, parse_primary(p));
  const char *name = expect_name(p);
  return jinja_operator(p->arena, BUILTIN_get, subject,
                        jinja_string(p->arena, subject->line, name, strlen(name)));
}

static JinjaNode *parse_slice_bound(Parser *p) {
  return at(p, ":") || at(p, "]") ? literal(p, "null") : parse_expression(p);
}

static JinjaNode *parse_subscript(Parser *p, JinjaNode *subject) {
  JinjaNode *first = at(p, ":") ? literal(p, "null") : parse_expression(p);
  JinjaNode *node = jinja_operator(p->arena, BUILTIN_get, subject, first);
  if (accept(p, ":")) {
    node->number = BUILTIN_slice;
    add_child(p, node, parse_slice_bound(p));
    add_child(p, node, accept(p, ":") ? parse_slice_bound(p) : literal(p, "null"));
  }
  expect(p, "]");
  return node;
}

static JinjaNode *parse_postfix(Parser *p) {
  JinjaNode *node = at_call(p) ? parse_call(p, JINJA_FUNCTION, NULL) : parse_primary(p);
  for (;;) {
    if (accept(p, "."))
      node = parse_attribute(p, node);
    else if (accept(p, "["))
      node = parse_subscript(p, node);
    else if (at(p, "("))
      return refuse(p, p->token->line, "calling a computed value is not supported");
    else
      return node;
  }
}

static JinjaNode *parse_signed(Parser *p) {
  bool minus = accept(p, "-");
  if (!minus && !accept(p, "+")) return parse_postfix(p);
  JinjaNode *zero = literal(p, "0");
  return jinja_operator(p->arena, minus ? BUILTIN_subtract : BUILTIN_add, zero, nested(p, parse_signed));
}

// A test's one argument needs no parentheses.
static bool at_test_argument(const Parser *p) {
  if (p->token->kind == JINJA_TOKEN_NAME) return !at(p, "else") && !at(p, "or") && !at(p, "and");
  return p->token->kind == JINJA_TOKEN_STRING || p->token->kind == JINJA_TOKEN_NUMBER || at(p, "[") ||
         at(p, "{");
}

static JinjaNode *parse_test(Parser *p, JinjaNode *subject) {
  bool negative = accept(p, "not");
  bool parenthesized = at_call(p);
  JinjaNode *test = parse_call(p, JINJA_TEST, subject);
  if (!parenthesized && at_test_argument(p)) add_child(p, test, parse_postfix(p));
  return negative ? negated(p, test) : test;
}

static JinjaNode *parse_filters(Parser *p, JinjaNode *node) {
  while (at(p, "|") || at(p, "is")) {
    bool filter = token_is(p->token++, "|");
    node = filter ? parse_call(p, JINJA_FILTER, node) : parse_test(p, node);
  }
  return node;
}

// Tighter levels are higher. All of them associate to the left, even **.
static const struct {
  const char *symbol;
  int level;
  TemplateBuiltin builtin;
} operators[] = {
    {"+", 0, BUILTIN_add},      {"-", 0, BUILTIN_subtract}, {"~", 1, BUILTIN_concatenate},
    {"*", 2, BUILTIN_multiply}, {"/", 2, BUILTIN_divide},   {"//", 2, BUILTIN_floor_divide},
    {"%", 2, BUILTIN_modulo},   {"**", 3, BUILTIN_power},
};
enum { OPERATOR_LEVELS = 4 };

static JinjaNode *parse_arithmetic(Parser *p, int level) {
  if (level == OPERATOR_LEVELS) return parse_filters(p, parse_signed(p));
  JinjaNode *node = parse_arithmetic(p, level + 1);
  for (;;) {
    size_t i = 0;
    while (i < COUNT_OF(operators) && !(operators[i].level == level && at(p, operators[i].symbol))) i++;
    if (i == COUNT_OF(operators)) return node;
    p->token++;
    node = jinja_operator(p->arena, operators[i].builtin, node, parse_arithmetic(p, level + 1));
  }
}

typedef struct {
  const char *symbol;
  TemplateBuiltin builtin;
  bool swapped, negated;
} Comparison;

static const Comparison *accept_comparison(Parser *p) {
  static const Comparison not_in = {"not in", BUILTIN_contains, true, true};
  static const Comparison comparisons[] = {
      {"==", BUILTIN_equal, false, false},   {"!=", BUILTIN_equal, false, true},
      {"<", BUILTIN_less, false, false},     {">=", BUILTIN_less, false, true},
      {">", BUILTIN_less, true, false},      {"<=", BUILTIN_less, true, true},
      {"in", BUILTIN_contains, true, false},
  };
  for (size_t i = 0; i < COUNT_OF(comparisons); i++)
    if (accept(p, comparisons[i].symbol)) return &comparisons[i];
  return accept_pair(p, "not", "in") ? &not_in : NULL;
}

// a < b < c means a < b and b < c.
static JinjaNode *parse_comparison(Parser *p) {
  JinjaNode *left = parse_arithmetic(p, 0), *chain = NULL;
  for (const Comparison *how = accept_comparison(p); how; how = accept_comparison(p)) {
    JinjaNode *right = parse_arithmetic(p, 0);
    JinjaNode *link =
        jinja_operator(p->arena, how->builtin, how->swapped ? right : left, how->swapped ? left : right);
    if (how->negated) link = negated(p, link);
    chain = chain ? NODE(p, JINJA_AND, chain, link) : link;
    left = right;
  }
  return chain ? chain : left;
}

static JinjaNode *parse_not(Parser *p) {
  return accept(p, "not") ? negated(p, nested(p, parse_not)) : parse_comparison(p);
}

static JinjaNode *parse_logic(Parser *p, const char *word, JinjaKind kind, JinjaNode *(*operand)(Parser *)) {
  JinjaNode *node = operand(p);
  while (accept(p, word)) {
    JinjaNode *right = operand(p);
    node = NODE(p, kind, node, right);
  }
  return node;
}

static JinjaNode *parse_and(Parser *p) { return parse_logic(p, "and", JINJA_AND, parse_not); }
static JinjaNode *parse_or(Parser *p) { return parse_logic(p, "or", JINJA_OR, parse_and); }

static JinjaNode *parse_conditional(Parser *p) {
  JinjaNode *node = parse_or(p);
  while (accept(p, "if")) {
    JinjaNode *condition = parse_or(p);
    JinjaNode *otherwise = accept(p, "else") ? parse_expression(p) : NULL;
    node = NODE(p, JINJA_CONDITIONAL, condition, node, otherwise);
  }
  return node;
}

// Statements. Each rule starts after its keyword, and stops before the %} of its last tag.

static JinjaNode *parse_statement(Parser *p);

static bool at_end_of_block(const Parser *p) {
  if (!at(p, "{%")) return p->token->kind == JINJA_TOKEN_END;
  const JinjaToken *word = p->token + 1;
  return token_is(word, "else") || token_is(word, "elif") || strncmp(word->text, "end", 3) == 0;
}

static JinjaNode *parse_block(Parser *p) {
  JinjaNode *block = leaf(p, JINJA_BLOCK);
  while (!at_end_of_block(p)) add_child(p, block, nested(p, parse_statement));
  return block;
}

// Takes the %} before the block, and the {% after it.
static JinjaNode *parse_body(Parser *p) {
  unsigned line = p->token->line;
  expect(p, "%}");
  JinjaNode *block = parse_block(p);
  return accept(p, "{%") ? block : refuse(p, line, "the block that starts here is not closed");
}

static JinjaNode *parse_capture(Parser *p, JinjaNode *capture, const char *closer) {
  add_child(p, capture, parse_body(p));
  expect(p, closer);
  return capture;
}

static JinjaNode *parse_if(Parser *p) {
  JinjaNode *node = leaf(p, JINJA_IF);
  add_child(p, node, parse_tuple(p, parse_or));
  add_child(p, node, parse_body(p));
  if (accept(p, "elif")) {
    add_child(p, node, nested(p, parse_if));
    return node;
  }
  add_child(p, node, accept(p, "else") ? parse_body(p) : NULL);
  expect(p, "endif");
  return node;
}

static JinjaNode *parse_for(Parser *p) {
  JinjaNode *node = leaf(p, JINJA_FOR);
  add_child(p, node, parse_tuple(p, parse_primary));
  expect(p, "in");
  add_child(p, node, parse_tuple(p, parse_or));
  add_child(p, node, accept(p, "if") ? parse_expression(p) : NULL);
  if (at(p, "recursive")) return refuse(p, node->line, "recursive loops are not supported");

  unsigned mentions = p->loop_mentions;
  add_child(p, node, parse_body(p));
  node->uses_loop = p->loop_mentions > mentions;
  add_child(p, node, accept(p, "else") ? parse_body(p) : NULL);
  expect(p, "endfor");
  return node;
}

static JinjaNode *parse_set(Parser *p) {
  JinjaNode *node = leaf(p, JINJA_SET);
  add_child(p, node, parse_tuple(p, parse_postfix));
  if (accept(p, "=")) {
    add_child(p, node, parse_tuple(p, parse_expression));
    return node;
  }
  JinjaNode *capture = leaf(p, JINJA_CAPTURE);
  add_child(p, node, parse_filters(p, capture));
  parse_capture(p, capture, "endset");
  return node;
}

static JinjaNode *parse_with(Parser *p) {
  JinjaNode *targets = leaf(p, JINJA_TUPLE), *values = leaf(p, JINJA_TUPLE);
  JinjaNode *node = NODE(p, JINJA_WITH, targets, values);
  while (!p->failed && !at(p, "%}")) {
    if (targets->children.count) expect(p, ",");
    add_child(p, targets, parse_primary(p));
    expect(p, "=");
    add_child(p, values, parse_expression(p));
  }
  add_child(p, node, parse_body(p));
  expect(p, "endwith");
  return node;
}

static JinjaNode *parse_macro(Parser *p) {
  JinjaNode *node = leaf(p, JINJA_MACRO);
  add_child(p, node, parse_call(p, JINJA_FUNCTION, NULL));
  add_child(p, node, parse_body(p));
  expect(p, "endmacro");
  return node;
}

static JinjaNode *parse_filter_block(Parser *p) {
  JinjaNode *node = leaf(p, JINJA_OUTPUT), *capture = leaf(p, JINJA_CAPTURE);
  add_child(p, node, parse_filters(p, parse_call(p, JINJA_FILTER, capture)));
  parse_capture(p, capture, "endfilter");
  return node;
}

// transformers' own tag. It marks the assistant's text for training, and changes no output.
static JinjaNode *parse_generation(Parser *p) {
  JinjaNode *node = leaf(p, JINJA_OUTPUT);
  add_child(p, node, parse_capture(p, leaf(p, JINJA_CAPTURE), "endgeneration"));
  return node;
}

static JinjaNode *parse_tag(Parser *p) {
  if (accept(p, "if")) return parse_if(p);
  if (accept(p, "for")) return parse_for(p);
  if (accept(p, "set")) return parse_set(p);
  if (accept(p, "with")) return parse_with(p);
  if (accept(p, "macro")) return parse_macro(p);
  if (accept(p, "filter")) return parse_filter_block(p);
  if (accept(p, "generation")) return parse_generation(p);
  if (accept(p, "break")) return leaf(p, JINJA_BREAK);
  if (accept(p, "continue")) return leaf(p, JINJA_CONTINUE);
  unsigned line = p->token->line;
  return refuse(p, line, arena_format(p->arena, "the tag '%s' is not supported", expect_name(p)));
}

static JinjaNode *parse_statement(Parser *p) {
  if (accept(p, "{%")) {
    JinjaNode *node = parse_tag(p);
    expect(p, "%}");
    return node;
  }
  JinjaNode *output = leaf(p, JINJA_OUTPUT);
  if (accept(p, "{{")) {
    add_child(p, output, parse_tuple(p, parse_expression));
    expect(p, "}}");
  } else {
    add_child(p, output, jinja_string(p->arena, output->line, p->token->text, p->token->size));
    p->token++;
  }
  return output;
}

JinjaNode *jinja_parse(Arena *arena, const char *source, Error *error) {
  Parser p = {.arena = arena, .error = error, .token = jinja_lex(arena, source, error)};
  if (!p.token) return NULL;
  JinjaNode *block = parse_block(&p);
  if (accept(&p, "{%"))
    refuse(&p, p.token->line, arena_format(arena, "'%s' belongs to no open block", p.token->text));
  return p.failed ? NULL : block;
}

JinjaNode *jinja_parse_expression(Arena *arena, const char *source, Error *error) {
  JinjaNode *block = jinja_parse(arena, arena_format(arena, "{{ %s }}", source), error);
  return block ? block->children.items[0]->children.items[0] : NULL;
}
