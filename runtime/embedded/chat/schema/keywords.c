// What each keyword takes, and the check that a schema keeps to that.
#include "runtime/embedded/chat/schema/document.h"
#include "runtime/embedded/core/support.h"

#include <math.h>

typedef enum {
  TAKES_NOTHING,
  TAKES_VALUE,
  TAKES_SCHEMA,
  TAKES_SCHEMAS,
  TAKES_NAMED_SCHEMAS,
  TAKES_ITEMS,        // a schema, or a list of them
  TAKES_DEPENDENCIES, // a schema or a list of names, for each name
  TAKES_REFERENCE,
  TAKES_LIST,
  TAKES_NAMES,
  TAKES_STRING,
  TAKES_PATTERN,
  TAKES_NUMBER,
  TAKES_BOUND, // a number; or as in draft 4, whether the plain bound is exclusive
  TAKES_STEP,
  TAKES_COUNT,
  TAKES_BOOLEAN,
  TAKES_TYPES,
} Takes;

#define X(id, name, takes, types) {name, sizeof(name) - 1, TAKES_##takes, TYPE_##types},
static const struct {
  const char *name;
  uint8_t size, takes, types;
} TABLE[] = {KEYWORDS(X)};
#undef X

Keyword keyword_named(Value name) {
  size_t i = 0;
  while (i < ANNOTATION && (name.count != TABLE[i].size || !string_is(name, TABLE[i].name))) i++;
  return (Keyword)i;
}

const char *keyword_name(Keyword keyword) { return TABLE[keyword].name; }
uint32_t keyword_types(Keyword keyword) { return keyword == ANNOTATION ? 0 : TABLE[keyword].types; }

const Value *keyword_in(const Value *schema, Keyword keyword) {
  return dict_member(*schema, TABLE[keyword].name);
}

static bool is_list_of_strings(Value value) {
  for (uint32_t i = 0; is_array(value) && i < value.count; i++)
    if (value.items[i].type != VALUE_STRING) return false;
  return is_array(value);
}

static const char *find_pattern_problem(Document *document, Value pattern) {
  if (pattern.type != VALUE_STRING) return "must be a string";
  const char *problem = NULL;
  Vm scratch = vm_fork(document->vm);
  regex_parse(&scratch, pattern, false, &problem);
  vm_join(document->vm, &scratch);
  return problem;
}

// NULL if the keyword can have this value.
static const char *find_problem(Document *document, Takes takes, Value value) {
  uint32_t type = type_of_value(value);
  switch (takes) {
  case TAKES_NOTHING: return "is not supported";
  case TAKES_SCHEMAS: return is_array(value) && value.count ? NULL : "must be a list of schemas";
  case TAKES_NAMED_SCHEMAS:
  case TAKES_DEPENDENCIES: return type == TYPE_OBJECT ? NULL : "must be an object";
  case TAKES_REFERENCE:
    return document_resolve(document, value) ? NULL : "does not point to a place in this schema";
  case TAKES_LIST: return is_array(value) ? NULL : "must be a list";
  case TAKES_NAMES: return is_list_of_strings(value) ? NULL : "must be a list of strings";
  case TAKES_STRING: return type == TYPE_STRING ? NULL : "must be a string";
  case TAKES_PATTERN: return find_pattern_problem(document, value);
  case TAKES_NUMBER: return type & TYPE_NUMBER ? NULL : "must be a number";
  case TAKES_BOUND: return type & (TYPE_NUMBER | TYPE_BOOLEAN) ? NULL : "must be a number";
  case TAKES_STEP:
    return type & TYPE_NUMBER && number_of(value) > 0 && isfinite(number_of(value))
               ? NULL
               : "must be a positive number";
  case TAKES_COUNT: return type == TYPE_INTEGER && number_of(value) >= 0 ? NULL : "must be a whole number";
  case TAKES_BOOLEAN: return type == TYPE_BOOLEAN ? NULL : "must be true or false";
  case TAKES_TYPES: return types_named(value) ? NULL : "must name JSON types";
  default: return NULL;
  }
}

// `found` has the address of each schema that is to be checked.
static void note(Document *document, Table *found, const Value *schema) {
  uintptr_t address = (uintptr_t)schema;
  if (vm_spend(document->vm, 1)) table_intern(document->vm, found, &address, sizeof address);
}

static void check_keyword(Document *document, Table *found, const Value *schema, Keyword keyword,
                          const Value *value) {
  Takes takes = TABLE[keyword].takes;
  const char *problem = find_problem(document, takes, *value);
  for (uint32_t i = 0; keyword == KEYWORD_PATTERN_PROPERTIES && !problem && i < value->count; i += 2)
    problem = find_pattern_problem(document, value->items[i]);
  if (problem) {
    document_refuse(document, schema, keyword, problem);
  } else if (takes == TAKES_REFERENCE) {
    note(document, found, document_resolve(document, *value));
  } else if (takes == TAKES_SCHEMAS || (takes == TAKES_ITEMS && is_array(*value))) {
    for (uint32_t i = 0; i < value->count; i++) note(document, found, &value->items[i]);
  } else if (takes == TAKES_NAMED_SCHEMAS || takes == TAKES_DEPENDENCIES) {
    for (uint32_t i = 1; i < value->count; i += 2)
      if (takes == TAKES_NAMED_SCHEMAS || !is_list_of_strings(value->items[i]))
        note(document, found, &value->items[i]);
  } else if (takes == TAKES_SCHEMA || takes == TAKES_ITEMS) {
    note(document, found, value);
  }
}

void document_check(Document *document, const Value *schema) {
  Table found = {0};
  note(document, &found, schema);
  for (uint32_t id = 0; id < found.count && !document->vm->status; id++) {
    memcpy((void *)&schema, table_key(&found, id), sizeof(uintptr_t));
    if (schema->type != VALUE_DICT && schema->type != VALUE_BOOLEAN)
      document_refuse(document, schema, ANNOTATION, "must be an object, true or false");
    for (uint32_t i = 0; schema->type == VALUE_DICT && i < schema->count && !document->vm->status; i += 2) {
      Keyword keyword = keyword_named(schema->items[i]);
      if (keyword != ANNOTATION) check_keyword(document, &found, schema, keyword, &schema->items[i + 1]);
    }
  }
  table_free(document->vm, &found);
}
