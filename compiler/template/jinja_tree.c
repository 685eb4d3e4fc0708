#include "compiler/template/jinja_tree.h"

JinjaNode *jinja_node(Arena *arena, JinjaKind kind, unsigned line, size_t count, JinjaNode *const *children) {
  JinjaNode *node = NEW(arena, JinjaNode, 1);
  *node = (JinjaNode){.kind = kind, .line = line};
  for (size_t i = 0; i < count; i++) PUSH(arena, node->children, children[i]);
  return node;
}

JinjaNode *jinja_literal(Arena *arena, unsigned line, const char *json) {
  JinjaNode *node = jinja_node(arena, JINJA_LITERAL, line, 0, NULL);
  node->json = json;
  return node;
}

JinjaNode *jinja_string(Arena *arena, unsigned line, const char *text, size_t size) {
  json_t *string = json_stringn(text, size);
  JinjaNode *node = jinja_literal(arena, line, jinja_json_text(arena, string));
  json_decref(string);
  node->name = text;
  return node;
}

JinjaNode *jinja_operator(Arena *arena, TemplateBuiltin builtin, JinjaNode *left, JinjaNode *right) {
  JinjaNode *node = jinja_node(arena, JINJA_BUILTIN, left->line, right ? 2 : 1, (JinjaNode *[]){left, right});
  node->number = builtin;
  return node;
}

const char *jinja_json_text(Arena *arena, const json_t *value) {
  enum { FLAGS = JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS };
  size_t size = json_dumpb(value, NULL, 0, FLAGS);
  char *text = NEW(arena, char, size + 1);
  json_dumpb(value, text, size, FLAGS);
  return text;
}
