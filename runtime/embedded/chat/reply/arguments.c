#include "runtime/embedded/chat/reply/arguments.h"

#include "runtime/embedded/core/support.h"

#include <math.h>

enum { MOST_SCHEMAS_VISITED = 256 };

const Value *resolve_reference(Vm *vm, const Value *root, const Value *schema) {
  const Value *target = document_resolve(&(Document){vm, NULL, root}, member(*schema, "$ref"));
  return target ? target : schema;
}

Value parameters_member(Vm *vm, const Tool *tool, const char *keyword) {
  Value own = member(tool->parameters, keyword);
  return is_given(own) ? own : member(*resolve_reference(vm, &tool->parameters, &tool->parameters), keyword);
}

static uint32_t types_within(Vm *vm, const Value *root, const Value *schema, unsigned *visited) {
  if (++*visited > MOST_SCHEMAS_VISITED) return TYPE_ANY;
  const Value *target = resolve_reference(vm, root, schema), *constant = keyword_in(schema, KEYWORD_CONST);
  if (target != schema) return types_within(vm, root, target, visited);
  if (constant) return type_of_value(*constant);

  static const Keyword LISTS[] = {KEYWORD_ENUM, KEYWORD_ANY_OF, KEYWORD_ONE_OF, KEYWORD_ALL_OF};
  uint32_t types = keyword_in(schema, KEYWORD_TYPE) ? types_declared(schema) : 0;
  for (size_t kind = 0; kind < COUNT_OF(LISTS) && !types; kind++) {
    const Value *list = keyword_in(schema, LISTS[kind]);
    for (uint32_t i = 0; list && is_array(*list) && i < list->count; i++)
      types |= kind ? types_within(vm, root, &list->items[i], visited) : type_of_value(list->items[i]);
  }
  return types ? types : TYPE_ANY;
}

uint32_t argument_types(Vm *vm, const Value *root, const Value *schema) {
  return types_within(vm, root, schema, &(unsigned){0});
}

// Respells a string literal, which starts at its quote, and returns its end.
static const char *respell_string(Vm *vm, Buffer *json, const char *at) {
  char quote = *at++;
  buffer_add_text(vm, json, "\"");
  for (; *at && *at != quote; at++) {
    bool is_escape = *at == '\\' && at[1];
    at += is_escape;
    if (is_escape && *at == 'x')
      buffer_add_text(vm, json, "\\u00");
    else if (*at == '"' || (is_escape && *at != '\''))
      buffer_add(vm, json, (char[]){'\\', *at}, 2);
    else if ((uint8_t)*at < ' ')
      buffer_add_escaped(vm, json, at, 1);
    else
      buffer_add(vm, json, at, 1);
  }
  if (*at) buffer_add_text(vm, json, "\"");
  return at + (*at != '\0');
}

// Respells `name=` as a key, if that is what the text starts with, and returns the rest.
static const char *respell_keyword(Vm *vm, Buffer *json, const char *at) {
  const char *name = at + strspn(at, BLANKS), *end = name + strcspn(name, BLANKS "=,'\"\\()[]{}");
  const char *sign = end + strspn(end, BLANKS);
  if (*sign != '=') return at;
  buffer_add_text(vm, json, "\"");
  buffer_add(vm, json, name, (size_t)(end - name));
  buffer_add_text(vm, json, "\":");
  return sign + 1;
}

// A number such as 1e999 is JSON as it is written, but not once it has been read.
static bool is_finite(Value value) {
  for (uint32_t i = 0; (value.type == VALUE_LIST || value.type == VALUE_DICT) && i < value.count; i++)
    if (!is_finite(value.items[i])) return false;
  return value.type != VALUE_FLOAT || isfinite(value.real);
}

// Templates print values as Python does, so models write them so too.
static Value parse_python(Vm *vm, const char *text, size_t size, bool has_keywords) {
  static const char WORDS[][2][6] = {
      {"True", "true"}, {"False", "false"}, {"None", "null"}, {"(", "["}, {")", "]"}};
  if (memchr(text, '\0', size)) return value_undefined();
  Buffer copy = {0}, json = {0};
  buffer_add(vm, &copy, text, size);
  const char *at = text_of(&copy);
  if (has_keywords) {
    buffer_add_text(vm, &json, "{");
    at = respell_keyword(vm, &json, at);
  }
  while (*at) {
    size_t word = 0;
    while (word < COUNT_OF(WORDS) && strncmp(at, WORDS[word][0], strlen(WORDS[word][0])) != 0) word++;
    if (word < COUNT_OF(WORDS)) {
      buffer_add_text(vm, &json, WORDS[word][1]);
      at += strlen(WORDS[word][0]);
    } else if (*at == '"' || *at == '\'') {
      at = respell_string(vm, &json, at);
    } else {
      buffer_add(vm, &json, at++, 1);
      if (has_keywords && at[-1] == ',') at = respell_keyword(vm, &json, at);
    }
  }
  if (has_keywords) buffer_add_text(vm, &json, "}");
  Value value = parse_json(vm, text_of(&json), json.size);
  return is_finite(value) ? value : value_undefined();
}

Value parse_literal(Vm *vm, const char *text, size_t size, bool *is_json) {
  Value value = parse_json(vm, text, size);
  if (is_json) *is_json = is_given(value);
  return is_given(value) ? value : parse_python(vm, text, size, false);
}

Value parse_keywords(Vm *vm, const char *text, size_t size) { return parse_python(vm, text, size, true); }

void add_typed_value(Vm *vm, Buffer *json, const char *text, size_t size, uint32_t types) {
  Vm trial = begin_trial(vm);
  bool is_json;
  Value value = parse_literal(&trial, text, size, &is_json);
  bool fits = value.type != VALUE_STRING && (types & type_of_value(value));
  if (!is_given(value) || (!fits && (types & TYPE_STRING))) {
    buffer_add_text(vm, json, "\"");
    buffer_add_escaped(vm, json, text, size);
    buffer_add_text(vm, json, "\"");
  } else if (is_json) {
    buffer_add(vm, json, text, size);
  } else {
    buffer_add_json(vm, json, value);
  }
  end_trial(vm, &trial);
}
