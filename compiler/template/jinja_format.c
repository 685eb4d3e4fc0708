#include "compiler/template/jinja_format.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  JinjaGenerator *g;
  JinjaNode *result;
  JinjaNode *const *values;
  size_t count, next;
} Formatter;

static void append(Formatter *f, JinjaNode *part) {
  f->result = jinja_operator(f->g->arena, BUILTIN_concatenate, f->result, part);
}

static void append_text(Formatter *f, const char *text, size_t size) {
  const char *copy = arena_format(f->g->arena, "%.*s", (int)size, text);
  if (size) append(f, jinja_string(f->g->arena, f->result->line, copy, size));
}

static JinjaNode *value_at(Formatter *f, size_t index) {
  if (index < f->count && !f->values[index]->keyword) return f->values[index];
  jinja_refuse(f->g, "the format has more fields than values");
  return f->result;
}

// A field is empty, a number or a keyword.
static JinjaNode *value_of_field(Formatter *f, const char *field) {
  if (!*field) return value_at(f, f->next++);
  if (!field[strspn(field, "0123456789")]) return value_at(f, strtoul(field, NULL, 10));
  for (size_t i = 0; i < f->count; i++)
    if (f->values[i]->keyword && !strcmp(f->values[i]->keyword, field)) return f->values[i];
  jinja_refuse(f->g, "the format field {%.40s} is not supported", field);
  return f->result;
}

// Each of these is given the text from a mark on, and returns what follows the field.
static const char *expand_braces(Formatter *f, const char *text) {
  if (text[1] == text[0]) {
    append_text(f, text, 1);
    return text + 2;
  }
  const char *end = strchr(text, '}');
  if (!end || end == text) {
    jinja_refuse(f->g, "a brace in the format has no partner");
    return "";
  }
  append(f, value_of_field(f, arena_format(f->g->arena, "%.*s", (int)(end - text - 1), text + 1)));
  return end + 1;
}

static const char *expand_percent(Formatter *f, const char *text) {
  Arena *arena = f->g->arena;
  if (text[1] == '%') {
    append_text(f, text, 1);
  } else if (text[1] == 's') {
    append(f, value_at(f, f->next++));
  } else if (text[1] == 'd') {
    JinjaNode *number = JINJA_NODE(arena, JINJA_FILTER, f->result->line, value_at(f, f->next++));
    number->name = "int";
    append(f, number);
  } else {
    jinja_refuse(f->g, "formatting a string is supported only with %%s and %%d");
    return "";
  }
  return text + 2;
}

bool jinja_is_format(const JinjaNode *node) {
  bool formats = node->kind == JINJA_BUILTIN ? node->number == BUILTIN_modulo
                                             : (node->kind == JINJA_METHOD || node->kind == JINJA_FILTER) &&
                                                   !strcmp(node->name, "format");
  return formats && node->children.items[0]->kind == JINJA_LITERAL && node->children.items[0]->name;
}

JinjaNode *jinja_expand_format(JinjaGenerator *g, const JinjaNode *node) {
  Formatter f = {g, jinja_string(g->arena, node->line, "", 0), node->children.items + 1,
                 node->children.count - 1};
  if (node->kind == JINJA_BUILTIN && f.values[0]->kind == JINJA_TUPLE) {
    f.count = f.values[0]->children.count;
    f.values = f.values[0]->children.items;
  }
  bool has_braces = node->kind == JINJA_METHOD;
  for (const char *text = node->children.items[0]->name; *text && !g->failed;) {
    size_t size = strcspn(text, has_braces ? "{}" : "%");
    append_text(&f, text, size);
    text += size;
    if (*text) text = has_braces ? expand_braces(&f, text) : expand_percent(&f, text);
  }
  if (!has_braces && f.next < f.count) jinja_refuse(g, "the format has fewer fields than values");
  return f.result;
}
