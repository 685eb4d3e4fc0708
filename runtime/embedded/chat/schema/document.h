// A JSON schema as its author wrote it: its keywords and references, and whether a value satisfies it.
#pragma once

#include "runtime/embedded/chat/schema/regex.h"
#include "runtime/embedded/chat/schema/table.h"

#include <stdarg.h>

enum {
  TYPE_NULL = 1,
  TYPE_BOOLEAN = 2,
  TYPE_INTEGER = 4,
  TYPE_FRACTION = 8, // the numbers that are not integers
  TYPE_NUMBER = TYPE_INTEGER | TYPE_FRACTION,
  TYPE_STRING = 16,
  TYPE_ARRAY = 32,
  TYPE_OBJECT = 64,
  TYPE_ANY = 127,
};

// Each keyword that is a condition: what it takes, and the types of the values that it concerns. Any other is
// an annotation.
// clang-format off
#define KEYWORDS(X) \
  X(TYPE, "type", TYPES, ANY) X(NULLABLE, "nullable", BOOLEAN, NULL) \
  X(ENUM, "enum", LIST, ANY) X(CONST, "const", VALUE, ANY) \
  X(REF, "$ref", REFERENCE, ANY) X(DYNAMIC_REF, "$dynamicRef", NOTHING, ANY) X(RECURSIVE_REF, "$recursiveRef", NOTHING, ANY) \
  X(ALL_OF, "allOf", SCHEMAS, ANY) X(ANY_OF, "anyOf", SCHEMAS, ANY) X(ONE_OF, "oneOf", SCHEMAS, ANY) \
  X(NOT, "not", SCHEMA, ANY) X(IF, "if", SCHEMA, ANY) X(THEN, "then", SCHEMA, ANY) X(ELSE, "else", SCHEMA, ANY) \
  X(MINIMUM, "minimum", NUMBER, NUMBER) X(EXCLUSIVE_MINIMUM, "exclusiveMinimum", BOUND, NUMBER) \
  X(MAXIMUM, "maximum", NUMBER, NUMBER) X(EXCLUSIVE_MAXIMUM, "exclusiveMaximum", BOUND, NUMBER) \
  X(MULTIPLE_OF, "multipleOf", STEP, NUMBER) \
  X(MIN_LENGTH, "minLength", COUNT, STRING) X(MAX_LENGTH, "maxLength", COUNT, STRING) \
  X(PATTERN, "pattern", PATTERN, STRING) X(FORMAT, "format", STRING, STRING) \
  X(ITEMS, "items", ITEMS, ARRAY) X(PREFIX_ITEMS, "prefixItems", ITEMS, ARRAY) \
  X(ADDITIONAL_ITEMS, "additionalItems", SCHEMA, ARRAY) X(UNEVALUATED_ITEMS, "unevaluatedItems", SCHEMA, ARRAY) \
  X(MIN_ITEMS, "minItems", COUNT, ARRAY) X(MAX_ITEMS, "maxItems", COUNT, ARRAY) \
  X(UNIQUE_ITEMS, "uniqueItems", BOOLEAN, ARRAY) X(CONTAINS, "contains", SCHEMA, ARRAY) \
  X(MIN_CONTAINS, "minContains", COUNT, ARRAY) X(MAX_CONTAINS, "maxContains", COUNT, ARRAY) \
  X(PROPERTIES, "properties", NAMED_SCHEMAS, OBJECT) X(PATTERN_PROPERTIES, "patternProperties", NAMED_SCHEMAS, OBJECT) \
  X(ADDITIONAL_PROPERTIES, "additionalProperties", SCHEMA, OBJECT) \
  X(UNEVALUATED_PROPERTIES, "unevaluatedProperties", SCHEMA, OBJECT) \
  X(PROPERTY_NAMES, "propertyNames", SCHEMA, OBJECT) X(REQUIRED, "required", NAMES, OBJECT) \
  X(MIN_PROPERTIES, "minProperties", COUNT, OBJECT) X(MAX_PROPERTIES, "maxProperties", COUNT, OBJECT) \
  X(DEPENDENCIES, "dependencies", DEPENDENCIES, OBJECT) X(DEPENDENT_REQUIRED, "dependentRequired", DEPENDENCIES, OBJECT) \
  X(DEPENDENT_SCHEMAS, "dependentSchemas", DEPENDENCIES, OBJECT) X(DISCRIMINATOR, "discriminator", VALUE, OBJECT)
// clang-format on

#define X(id, name, takes, types) KEYWORD_##id,
typedef enum { KEYWORDS(X) ANNOTATION } Keyword;
#undef X

Keyword keyword_named(Value name);
const char *keyword_name(Keyword keyword);
uint32_t keyword_types(Keyword keyword);

// The keyword's value, or NULL.
const Value *keyword_in(const Value *schema, Keyword keyword);

// Set the first three members and zero the rest.
typedef struct {
  Vm *vm;
  ingot_error *error; // for what is wrong with the schema. The Vm's own failures have no message
  const Value *root;  // what references point into
  Table sources;      // of the `regexes`, by address
  const Term **regexes;
  uint32_t regex_capacity;
} Document;

void document_free(Document *document);

// Refuses a malformed schema. Everything below takes only one that has passed, or a part of it.
void document_check(Document *document, const Value *schema);

// Fails with a message that names the keyword, if it is no ANNOTATION, and the path of the schema.
void document_refuse(Document *document, const Value *schema, Keyword keyword, const char *problem);

// Records the failure, unless there is one already. A character that the message's end cuts becomes "?".
void refuse_with(Vm *vm, ingot_error *error, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

// NULL if it points nowhere.
const Value *document_resolve(Document *document, Value reference);

// The JSON pointer of a part of `whole`.
const char *path_within(Vm *vm, const Value *whole, const Value *part);

// Whether a pattern of the schema finds a match in the string.
bool document_matches(Document *document, const Value *pattern, Value string);
bool document_matches_format(Document *document, Value format, Value string);

uint32_t type_of_value(Value value);
uint32_t types_named(Value names); // 0 if one is unknown

// Those that a schema's `type` and `nullable` allow.
uint32_t types_declared(const Value *schema);

// The number that a value is, or is nearest to.
double number_of(Value value);

// The schema of an array's item, or NULL. Older drafts write prefixItems as `items`, and `items` as
// additionalItems.
const Value *schema_of_index(const Value *schema, uint32_t index);
uint32_t prefix_count(const Value *schema);

typedef struct {
  const Value *schema, *value;
  Keyword keyword; // ANNOTATION if the schema is false
} Breach;

// If the value is not valid, `*breach` says where. `granted` is what some keyword takes, such as an enum's
// list, if the value is known to meet that keyword; or NULL.
bool document_allows(Document *document, const Value *schema, const Value *value, const Value *granted,
                     Breach *breach);
