#include "runtime/embedded/chat/reply/arguments.h"

#include "runtime/embedded/core/support.h"

#include <math.h>

enum { MOST_SCHEMAS_VISITED = 256 };

static unsigned named_type(Value name) {
  enum { INTEGER = 1 << VALUE_INTEGER | 1 << VALUE_HUGE_INTEGER };
  static const struct {
    char name[8];
    unsigned types;
  } NAMES[] = {{"string", TYPE_STRING},
               {"boolean", TYPE_BOOLEAN},
               {"null", 1 << VALUE_NONE},
               {"integer", INTEGER},
               {"number", INTEGER | 1 << VALUE_FLOAT},
               {"array", 1 << VALUE_LIST},
               {"object", 1 << VALUE_DICT}};
  for (size_t i = 0; i < LENGTH_OF(NAMES); i++)
    if (string_is(name, NAMES[i].name)) return NAMES[i].types;
  return TYPE_ANY;
}

Value resolve_reference(Value root, Value schema) {
  Value path = member(schema, "$ref");
  if (path.type != VALUE_STRING) return schema;
  uint32_t start = path.count;
  while (start && code_of(path.chars[start - 1]) != '/') start--;
  Value definitions = is_given(member(root, "$defs")) ? member(root, "$defs") : member(root, "definitions");
  Vm unlimited = {.steps_left = UINT64_MAX};
  const Value *found = dict_find(&unlimited, definitions, string_slice(path, start, path.count));
  return found ? *found : schema;
}

static unsigned types_within(Value root, Value schema, unsigned *visited) {
  if (++*visited > MOST_SCHEMAS_VISITED) return TYPE_ANY;
  schema = resolve_reference(root, schema);
  Value type = member(schema, "type"), constant = member(schema, "const");
  if (type.type == VALUE_STRING) return named_type(type);
  if (is_given(constant)) return 1U << constant.type;

  static const char LISTS[][6] = {"type", "enum", "anyOf", "oneOf"};
  unsigned types = 0;
  for (size_t kind = 0; kind < LENGTH_OF(LISTS) && !types; kind++) {
    Value list = member(schema, LISTS[kind]);
    for (uint32_t i = 0; list.type == VALUE_LIST && i < list.count; i++) {
      if (kind == 0)
        types |= named_type(list.items[i]);
      else
        types |= kind == 1 ? 1U << list.items[i].type : types_within(root, list.items[i], visited);
    }
  }
  return types ? types : TYPE_ANY;
}

unsigned argument_types(Value root, Value schema) { return types_within(root, schema, &(unsigned){0}); }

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
    else
      buffer_add(vm, json, at, 1);
  }
  if (*at) buffer_add_text(vm, json, "\"");
  return at + (*at != '\0');
}

// Templates print values as Python does, so models write them so too.
static Value parse_python(Vm *vm, const char *at) {
  static const char WORDS[][2][6] = {
      {"True", "true"}, {"False", "false"}, {"None", "null"}, {"(", "["}, {")", "]"}};
  Buffer json = {0};
  while (*at) {
    size_t word = 0;
    while (word < LENGTH_OF(WORDS) && strncmp(at, WORDS[word][0], strlen(WORDS[word][0])) != 0) word++;
    if (word < LENGTH_OF(WORDS)) {
      buffer_add_text(vm, &json, WORDS[word][1]);
      at += strlen(WORDS[word][0]);
    } else if (*at == '"' || *at == '\'') {
      at = respell_string(vm, &json, at);
    } else {
      buffer_add(vm, &json, at++, 1);
    }
  }
  return parse_json(vm, text_of(&json), json.size);
}

// A number such as 1e999 is JSON as it is written, but not once it has been read.
static bool is_finite(Value value) {
  for (uint32_t i = 0; (value.type == VALUE_LIST || value.type == VALUE_DICT) && i < value.count; i++)
    if (!is_finite(value.items[i])) return false;
  return value.type != VALUE_FLOAT || isfinite(value.real);
}

void add_typed_value(Vm *vm, Buffer *json, const char *text, size_t size, unsigned types) {
  Vm trial = begin_trial(vm);
  Buffer copy = {0};
  buffer_add(&trial, &copy, text, size);
  Value value = parse_json(&trial, text, size);
  bool is_json = is_given(value);
  if (!is_json && !memchr(text, '\0', size)) value = parse_python(&trial, text_of(&copy));

  bool fits = value.type != VALUE_STRING && (types & 1U << value.type);
  if (!is_given(value) || (!fits && (types & TYPE_STRING)) || (!is_json && !is_finite(value))) {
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
