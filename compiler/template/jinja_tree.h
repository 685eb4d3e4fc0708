// The syntax tree of a Jinja template.
#pragma once

#include "compiler/base/arena.h"
#include "runtime/embedded/chat/template/bytecode.h"

#include <jansson.h>
#include <stdbool.h>

// Each comment lists the children. Those in brackets may be NULL.
typedef enum {
  JINJA_LITERAL,
  JINJA_NAME,
  JINJA_LIST,        // items
  JINJA_TUPLE,       // items
  JINJA_DICT,        // keys and values, alternating
  JINJA_BUILTIN,     // arguments of `number`; operators, subscripts and attributes are all these
  JINJA_AND,         // left, right
  JINJA_OR,          // left, right
  JINJA_CONDITIONAL, // condition, then, [else]
  JINJA_FUNCTION,    // arguments of `name`
  JINJA_METHOD,      // subject, arguments of `name`
  JINJA_FILTER,      // the same
  JINJA_TEST,        // the same
  JINJA_CAPTURE,     // a block, whose output is the value
  JINJA_SLOT,        // the value in slot `number`; only the generator makes these

  JINJA_BLOCK,  // statements
  JINJA_OUTPUT, // value
  JINJA_IF,     // condition, then, [else]
  JINJA_FOR,    // target, items, [condition], body, [else]
  JINJA_SET,    // target, value
  JINJA_WITH,   // a tuple of targets, a tuple of values, body
  JINJA_MACRO,  // its signature as a JINJA_FUNCTION, body
  JINJA_BREAK,
  JINJA_CONTINUE,
} JinjaKind;

typedef struct JinjaNode {
  JinjaKind kind;
  unsigned line;
  const char *name;    // also the text of a string literal
  const char *json;    // a literal's value
  const char *keyword; // of an argument that is passed by name
  uint32_t number;
  bool uses_loop; // whether the name `loop` occurs in the body of a JINJA_FOR
  LIST(struct JinjaNode *) children;
} JinjaNode;

JinjaNode *jinja_node(Arena *arena, JinjaKind kind, unsigned line, size_t count, JinjaNode *const *children);

#define JINJA_NODE(arena, kind, line, ...)                                                                   \
  jinja_node(arena, kind, line, COUNT_OF(((JinjaNode *[]){__VA_ARGS__})), (JinjaNode *[]){__VA_ARGS__})

JinjaNode *jinja_literal(Arena *arena, unsigned line, const char *json);

// `text` is UTF-8, and has a NUL after its `size` bytes.
JinjaNode *jinja_string(Arena *arena, unsigned line, const char *text, size_t size);

// `right` is NULL for an operator of one argument.
JinjaNode *jinja_operator(Arena *arena, TemplateBuiltin builtin, JinjaNode *left, JinjaNode *right);

const char *jinja_json_text(Arena *arena, const json_t *value);
