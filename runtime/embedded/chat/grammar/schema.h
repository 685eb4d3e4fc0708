// Merges the schemas that apply to one value, and builds the parts of a grammar that they ask for.
#pragma once

#include "runtime/embedded/chat/grammar/rules.h"
#include "runtime/embedded/chat/schema/document.h"

enum { MAX_CONJUNCTS = 32 };

typedef struct {
  Grammar *grammar;
  Vm *vm;
  Document document;
  Table rules;       // by the conjuncts of a Schema
  const char *quote; // as for grammar_quoted_json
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

// Does nothing if `source` is NULL.
void schema_add(SchemaReader *reader, Schema *schema, const Value *source);

// The keyword's value in one conjunct, or NULL.
static inline const Value *schema_get(const Schema *schema, uint32_t conjunct, Keyword keyword) {
  return keyword_in(schema->conjuncts[conjunct].source, keyword);
}

// Its value in the first conjunct that has it, or NULL.
const Value *schema_find(const Schema *schema, Keyword keyword);

// The branches of the first anyOf or oneOf for which none has been chosen, or NULL. It is marked as settled,
// so a branch should be added.
const Value *schema_take_fork(Schema *schema);

uint32_t schema_types(SchemaReader *reader, const Schema *schema);

// What a conjunct's `not` rules out. False if it has none, or one that has forks or conditions on conditions.
bool schema_negated(SchemaReader *reader, const Schema *schema, uint32_t conjunct, Schema *negated);

// `granted` is as for document_allows.
bool schema_allows(SchemaReader *reader, const Schema *schema, const Value *value, const Value *granted);

// The values of a const or an enum that the rest of the schema allows too. Undefined if it has neither.
Value schema_values(SchemaReader *reader, const Schema *schema);

// Both are inclusive.
void schema_counts(const Schema *schema, Keyword min_keyword, Keyword max_keyword, uint32_t *least,
                   uint32_t *most);
void schema_bounds(const Schema *schema, double *low, double *high);

// A dict from each property that is declared or required, in order, to whether it is required.
Value schema_properties(SchemaReader *reader, const Schema *schema);
void schema_of_property(SchemaReader *reader, const Schema *schema, Value name, Schema *property);

// How many items have schemas of their own.
uint32_t schema_prefix_count(const Schema *schema);
void schema_of_item(SchemaReader *reader, const Schema *schema, uint32_t index, Schema *item);

// Parts. They allow more than the schema does only for the keywords that masks cannot enforce.

Part schema_part(SchemaReader *reader, const Schema *schema, Part next);
Part constant_part(SchemaReader *reader, Value value, Part next);
Part array_part(SchemaReader *reader, const Schema *schema, Part next);
Part object_part(SchemaReader *reader, const Schema *schema, Part next);
Part after_comma(Grammar *grammar, Part next);

// The values of the list that are of these types.
Part listed_part(SchemaReader *reader, Value values, uint32_t types, Part next);

// It ignores forks, and leads to an `end` from part_open_end. The type is TYPE_STRING, or one of numbers.
Part scalar_part(SchemaReader *reader, const Schema *schema, uint32_t type, Part end);

// Likewise the strings that a schema allows, through all of its forks.
Part strings_part(SchemaReader *reader, const Schema *schema, Part end);

// As constant_part, but with the reader's `quote`, if it has one.
Part spelt_constant(SchemaReader *reader, Value value, Part next);
Part spelt_key(SchemaReader *reader, Value name, Part next);

// For a reader with a `quote`. `keys` are JSON strings that lead to `end`.
Part quoted_string_part(SchemaReader *reader, const Schema *schema, Part next);
Part bare_keys_part(SchemaReader *reader, Part keys, Part end, Part next);
