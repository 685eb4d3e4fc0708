// Reads JSON schemas: checks their keywords, follows their references, and merges those that apply together.
#pragma once

#include "runtime/embedded/chat/grammar/rules.h"
#include "runtime/embedded/chat/template/text.h"

enum { MAX_CONJUNCTS = 32 };

enum {
  TYPE_NULL = 1,
  TYPE_BOOLEAN = 2,
  TYPE_INTEGER = 4,
  TYPE_FRACTION = 8, // the numbers that are not integers
  TYPE_STRING = 16,
  TYPE_ARRAY = 32,
  TYPE_OBJECT = 64,
  TYPE_ANY = 127,
};

typedef struct {
  Grammar *grammar;
  Vm *vm;
  const Value *top, *root; // the whole value's schema, and what references point into
  Table rules;             // by the conjuncts of a Schema
} SchemaReader;

typedef struct {
  const Value *source; // an object, or false
  uintptr_t settled;   // bit 0: a branch of its anyOf is among the conjuncts; bit 1: of its oneOf
} Conjunct;

// What a value must satisfy all at once. References and allOf have been unfolded. Zeros allow any value.
typedef struct {
  uint32_t count;
  Conjunct conjuncts[MAX_CONJUNCTS];
} Schema;

// Fails with a message that names the keyword, and the path of the schema that has it.
Part schema_refuse(SchemaReader *reader, const Value *source, const char *keyword, const char *problem);

// Does nothing if `source` is NULL.
void schema_add(SchemaReader *reader, Schema *schema, const Value *source);

// The keyword's value in one conjunct, or NULL.
static inline const Value *schema_get(const Schema *schema, uint32_t conjunct, const char *keyword) {
  return dict_member(*schema->conjuncts[conjunct].source, keyword);
}

// The first conjunct that has the keyword, or NULL.
const Value *schema_holder(const Schema *schema, const char *keyword);

// The first anyOf or oneOf for which no branch has been chosen.
typedef struct {
  const Value *holder;
  Value branches;
  bool is_exclusive;
} Fork;

// If there is a fork, marks it as settled, so that a branch should be added.
bool schema_take_fork(Schema *schema, Fork *fork);

uint32_t type_of_value(Value value);
uint32_t types_named(Value names); // 0 if one is unknown
uint32_t schema_types(const Schema *schema);

// The list of values that a const or an enum allows, or undefined. Each conjunct has an `index` for both.
Value schema_values(const Schema *schema, uint32_t index);

// Both are inclusive.
void schema_counts(const Schema *schema, const char *min_keyword, const char *max_keyword, uint32_t *least,
                   uint32_t *most);
void schema_bounds(const Schema *schema, double *low, double *high);

// A dict from each property that is declared or required, in order, to whether it is required.
Value schema_properties(SchemaReader *reader, const Schema *schema);

// With an undefined `name`, that of the properties which are not declared.
void schema_of_property(SchemaReader *reader, const Schema *schema, Value name, Schema *property);

// How many items have schemas of their own.
uint32_t schema_prefix_count(const Schema *schema);
void schema_of_item(SchemaReader *reader, const Schema *schema, uint32_t index, Schema *item);

// Whether it can be shown that no value satisfies both.
bool schemas_are_disjoint(SchemaReader *reader, const Schema *first, const Schema *second);

// The number that a value is, or is nearest to.
static inline double number_of(Value value) {
  if (value.type != VALUE_HUGE_INTEGER) return real_of(value);
  return code_of(value.chars[0]) == '-' ? -0x1p63 : 0x1p63;
}
