// Checks a schema's keywords, and unfolds its references.
#include "runtime/embedded/chat/grammar/pattern.h"
#include "runtime/embedded/chat/grammar/schema.h"
#include "runtime/embedded/chat/template/number.h"
#include "runtime/embedded/core/support.h"

#include <stdio.h>

enum { MAX_REFERENCE_DEPTH = 32, MAX_PATH_SIZE = 256, STEPS_PER_KEYWORD = 32 };

typedef enum {
  TAKES_NOTE, // an annotation, or something else that is no condition
  TAKES_VALUE,
  TAKES_SCHEMA,
  TAKES_SCHEMAS,
  TAKES_ITEMS,
  TAKES_LIST,
  TAKES_NAMES,
  TAKES_OBJECT,
  TAKES_STRING,
  TAKES_NUMBER,
  TAKES_COUNT,
  TAKES_BOOLEAN,
  TAKES_TYPES,
  TAKES_FORMAT,
  TAKES_FALSE,
  TAKES_EMPTY,
} Takes;

static const struct {
  char name[21];
  uint8_t takes;
} KEYWORDS[] = {
    {"type", TAKES_TYPES},
    {"nullable", TAKES_BOOLEAN},
    {"enum", TAKES_LIST},
    {"const", TAKES_VALUE},
    {"$ref", TAKES_STRING},
    {"allOf", TAKES_SCHEMAS},
    {"anyOf", TAKES_SCHEMAS},
    {"oneOf", TAKES_SCHEMAS},
    {"not", TAKES_EMPTY},
    {"discriminator", TAKES_VALUE},
    {"properties", TAKES_OBJECT},
    {"required", TAKES_NAMES},
    {"additionalProperties", TAKES_SCHEMA},
    {"propertyNames", TAKES_SCHEMA},
    {"items", TAKES_ITEMS},
    {"prefixItems", TAKES_SCHEMAS},
    {"additionalItems", TAKES_SCHEMA},
    {"minItems", TAKES_COUNT},
    {"maxItems", TAKES_COUNT},
    {"uniqueItems", TAKES_FALSE},
    {"minLength", TAKES_COUNT},
    {"maxLength", TAKES_COUNT},
    {"pattern", TAKES_STRING},
    {"format", TAKES_FORMAT},
    {"minimum", TAKES_NUMBER},
    {"maximum", TAKES_NUMBER},
    {"exclusiveMinimum", TAKES_NUMBER},
    {"exclusiveMaximum", TAKES_NUMBER},
    {"title"},
    {"description"},
    {"default"},
    {"examples"},
    {"example"},
    {"deprecated"},
    {"readOnly"},
    {"writeOnly"},
    {"$comment"},
    {"$schema"},
    {"$defs"},
    {"definitions"},
};

// Writes the JSON pointer from `at` down to `target` after the first `size` bytes of `path`.
static bool find_path(Vm *vm, const Value *at, const Value *target, char path[MAX_PATH_SIZE], size_t size) {
  path[size] = '\0';
  if (at == target) return true;
  bool is_object = at->type == VALUE_DICT;
  for (uint32_t i = is_object; (is_object || is_array(*at)) && i < at->count; i += 1 + is_object) {
    if (is_object)
      (void)snprintf(path + size, MAX_PATH_SIZE - size, "/%s", string_to_utf8(vm, at->items[i - 1], NULL));
    else
      (void)snprintf(path + size, MAX_PATH_SIZE - size, "/%u", i);
    if (find_path(vm, &at->items[i], target, path, strlen(path))) return true;
  }
  path[size] = '\0';
  return false;
}

Part schema_refuse(SchemaReader *reader, const Value *source, const char *keyword, const char *problem) {
  if (reader->vm->status) return PART_NEVER;
  char path[MAX_PATH_SIZE] = "#";
  find_path(reader->vm, reader->root, source, path, 1);
  if (!keyword) return grammar_refuse(reader->grammar, "the schema at %s %s", path, problem);
  return grammar_refuse(reader->grammar, "the schema's \"%.64s\" at %s %s", keyword, path, problem);
}

static bool is_schema(Value value) { return value.type == VALUE_DICT || value.type == VALUE_BOOLEAN; }

static bool is_list_of_strings(Value value) {
  for (uint32_t i = 0; is_array(value) && i < value.count; i++)
    if (value.items[i].type != VALUE_STRING) return false;
  return is_array(value);
}

// NULL if the keyword can be enforced with this value.
static const char *find_problem(Takes takes, Value value) {
  uint32_t type = type_of_value(value);
  switch (takes) {
  case TAKES_ITEMS: return is_array(value) || is_schema(value) ? NULL : "must be a schema";
  case TAKES_SCHEMA: return is_schema(value) ? NULL : "must be a schema";
  case TAKES_SCHEMAS: return is_array(value) && value.count ? NULL : "must be a list of schemas";
  case TAKES_LIST: return is_array(value) ? NULL : "must be a list";
  case TAKES_NAMES: return is_list_of_strings(value) ? NULL : "must be a list of strings";
  case TAKES_OBJECT: return type == TYPE_OBJECT ? NULL : "must be an object";
  case TAKES_STRING: return type == TYPE_STRING ? NULL : "must be a string";
  case TAKES_NUMBER: return type & (TYPE_INTEGER | TYPE_FRACTION) ? NULL : "must be a number";
  case TAKES_COUNT: return type == TYPE_INTEGER && number_of(value) >= 0 ? NULL : "must be a whole number";
  case TAKES_BOOLEAN: return type == TYPE_BOOLEAN ? NULL : "must be true or false";
  case TAKES_TYPES: return types_named(value) ? NULL : "must name JSON types";
  case TAKES_FORMAT:
    return pattern_of_format(value) ? NULL
                                    : "is not date, time, date-time, duration, uuid, ipv4, email or uri";
  case TAKES_FALSE: return type == TYPE_BOOLEAN && !value.integer ? NULL : "is not supported";
  case TAKES_EMPTY: return type == TYPE_OBJECT && value.count == 0 ? NULL : "is not supported";
  default: return NULL;
  }
}

// Returns whether the keyword is a condition that remains after unfolding.
static bool check_keyword(SchemaReader *reader, const Value *source, Value name, Value value) {
  // Below the root, $id would change what references mean.
  if (string_is(string_slice(name, 0, LESSER(name.count, 2)), "x-") ||
      ((source == reader->top || source == reader->root) && string_is(name, "$id")))
    return false;
  size_t i = 0;
  while (i < LENGTH_OF(KEYWORDS) && !string_is(name, KEYWORDS[i].name)) i++;
  const char *problem = i < LENGTH_OF(KEYWORDS) ? find_problem(KEYWORDS[i].takes, value) : "is not supported";
  if (problem) schema_refuse(reader, source, string_to_utf8(reader->vm, name, NULL), problem);
  return !problem && KEYWORDS[i].takes != TAKES_NOTE && !string_is(name, "$ref") && !string_is(name, "allOf");
}

// Undoes the escapes of a URI's fragment, in place, and returns the new size.
static size_t decode_percents(char *text, size_t size) {
  size_t out = 0;
  for (size_t in = 0; in < size; in++, out++) {
    uint32_t high = text[in] == '%' ? hex_digit_value((uint8_t)text[in + 1]) : 16;
    uint32_t low = high < 16 ? hex_digit_value((uint8_t)text[in + 2]) : 16;
    text[out] = low < 16 ? (char)(high << 4 | low) : text[in];
    if (low < 16) in += 2;
  }
  return out;
}

static const Value *find_child(Vm *vm, const Value *parent, Value name) {
  if (!is_array(*parent)) return dict_find(vm, *parent, name);
  Value index = number_from_string(vm, name);
  return index.type == VALUE_INTEGER && (uint64_t)index.integer < parent->count
             ? &parent->items[index.integer]
             : NULL;
}

static const Value *resolve(SchemaReader *reader, Value reference) {
  Vm *vm = reader->vm;
  size_t size;
  char *text = (char *)string_to_utf8(vm, reference, &size);
  if (*text != '#') return NULL;
  Value pointer = string_from_utf8(vm, text, decode_percents(text, size));
  const Value *target = pointer.type == VALUE_STRING ? reader->root : NULL;
  for (uint32_t at = 1; target && at < pointer.count;) {
    if (pointer.chars[at++] != '/') return NULL;
    Value name = string_slice(pointer, at, at); // unescaped in place
    while (at < pointer.count && pointer.chars[at] != '/') {
      Char c = pointer.chars[at++];
      if (c == '~' && at < pointer.count) c = pointer.chars[at++] == '1' ? '/' : '~';
      name.chars[name.count++] = c;
    }
    target = find_child(vm, target, name);
  }
  return target;
}

static void add_conjunct(SchemaReader *reader, Schema *schema, const Value *source) {
  // One whose branch has been chosen is added again, so that a branch which leads back to it is noticed.
  for (uint32_t i = 0; i < schema->count; i++)
    if (schema->conjuncts[i].source == source && !schema->conjuncts[i].settled) return;
  if (schema->count == MAX_CONJUNCTS)
    schema_refuse(reader, source, NULL, "refers to itself, or is one of over 32 that apply to one value");
  else
    schema->conjuncts[schema->count++] = (Conjunct){source};
}

static void unfold(SchemaReader *reader, Schema *schema, const Value *source, unsigned depth) {
  if (!is_schema(*source)) schema_refuse(reader, source, NULL, "must be an object, true or false");
  if (depth > MAX_REFERENCE_DEPTH)
    schema_refuse(reader, source, NULL, "refers to itself, or is behind over 32 of $ref and allOf");
  bool has_condition = source->type == VALUE_BOOLEAN && !source->integer;
  for (uint32_t i = 0;
       source->type == VALUE_DICT && i < source->count && vm_spend(reader->vm, STEPS_PER_KEYWORD); i += 2)
    has_condition |= check_keyword(reader, source, source->items[i], source->items[i + 1]);
  if (!vm_spend(reader->vm, 1)) return;

  const Value *reference = dict_member(*source, "$ref"), *all = dict_member(*source, "allOf");
  const Value *target = reference ? resolve(reader, *reference) : NULL;
  if (reference && !target) schema_refuse(reader, source, "$ref", "does not point to a place in this schema");
  if (target) unfold(reader, schema, target, depth + 1);
  for (uint32_t i = 0; all && i < all->count; i++) unfold(reader, schema, &all->items[i], depth + 1);
  if (has_condition) add_conjunct(reader, schema, source);
}

void schema_add(SchemaReader *reader, Schema *schema, const Value *source) {
  if (source) unfold(reader, schema, source, 0);
}
