#include "runtime/embedded/chat/grammar/schema.h"
#include "runtime/embedded/core/support.h"

enum { MAX_SET_MEMBERS = 10, NODES_PER_SUBSET = 24 };

// Distinct values of a short list, in any order. A subset has a bit for each value that has been written.
static Part subset_part(SchemaReader *reader, Value values, uint32_t least, uint32_t most, Part bracket) {
  Grammar *grammar = reader->grammar;
  Part rules[MAX_SET_MEMBERS], close = grammar_space(grammar, bracket), items = PART_NEVER;
  Part *after = vm_allocate(reader->vm, 1U << values.count, sizeof *after);
  for (uint32_t i = 0; i < values.count; i++) {
    rules[i] = rule_declare(grammar);
    grammar_define(grammar, rules[i], spelt_constant(reader, values.items[i], rule_end(rules[i])));
  }
  for (uint32_t subset = 1U << values.count; after && subset--;) {
    uint32_t count = (uint32_t)__builtin_popcount(subset);
    items = PART_NEVER;
    for (uint32_t i = 0; i < values.count && count < most; i++)
      if (!(subset >> i & 1))
        items = grammar_either(grammar, items, part_repeat(grammar, rules[i], 1, 1, after[subset | 1U << i]));
    after[subset] = grammar_either(grammar, after_comma(grammar, items), count >= least ? close : PART_NEVER);
  }
  return items;
}

static Part list_part(SchemaReader *reader, const Schema *schema, uint32_t least, uint32_t most,
                      Part bracket) {
  Grammar *grammar = reader->grammar;
  uint32_t apart =
      smaller(larger(schema_prefix_count(schema), 1), most); // the first item has no comma before it
  Schema item;
  schema_of_item(reader, schema, apart, &item);
  Part more = rule_declare(grammar), items = PART_NEVER, close = grammar_space(grammar, bracket);
  grammar_define(grammar, more, after_comma(grammar, schema_part(reader, &item, rule_end(more))));
  Part rest = part_repeat(grammar, more, least > apart ? least - apart : 0,
                          most == UNBOUNDED ? most : most - apart, close);
  for (uint32_t i = apart; i--;) {
    schema_of_item(reader, schema, i, &item);
    items = schema_part(reader, &item, rest);
    if (i) rest = grammar_either(grammar, after_comma(grammar, items), i >= least ? close : PART_NEVER);
  }
  return items;
}

// The values that a set's items are listed to have, or undefined.
static Value set_members(SchemaReader *reader, const Schema *schema) {
  const Value *is_set = schema_find(schema, KEYWORD_UNIQUE_ITEMS);
  if (!is_set || !is_set->integer || schema_prefix_count(schema)) return value_undefined();
  Schema item;
  schema_of_item(reader, schema, 0, &item);
  return schema_values(reader, &item);
}

Part array_part(SchemaReader *reader, const Schema *schema, Part next) {
  Grammar *grammar = reader->grammar;
  uint32_t least, most;
  schema_counts(schema, KEYWORD_MIN_ITEMS, KEYWORD_MAX_ITEMS, &least, &most);
  Part bracket = part_literal(grammar, "]", next);
  Value members = set_members(reader, schema);
  bool is_affordable = members.count <= MAX_SET_MEMBERS &&
                       grammar->node_count + (NODES_PER_SUBSET << members.count) < MAX_NODES / 4;
  Part items = is_array(members) && is_affordable ? subset_part(reader, members, least, most, bracket)
                                                  : list_part(reader, schema, least, most, bracket);
  return part_literal(grammar, "[",
                      grammar_space(grammar, grammar_either(grammar, items, least ? PART_NEVER : bracket)));
}
