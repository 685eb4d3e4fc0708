// Turns a JSON schema into rules: one for each distinct Schema, so that recursion needs no special care.
#include "runtime/embedded/chat/template/json.h"

#include "runtime/embedded/chat/grammar/characters.h"
#include "runtime/embedded/chat/grammar/numbers.h"
#include "runtime/embedded/chat/grammar/pattern.h"
#include "runtime/embedded/chat/grammar/schema.h"
#include "runtime/embedded/chat/template/print.h"
#include "runtime/embedded/core/support.h"

// Beside a pattern, each length needs its own copy of the pattern's states.
enum { MAX_SCHEMA_SIZE = 1 << 20, MAX_LENGTHS_WITH_PATTERN = 256 };

// The rule is defined later, by grammar_json.
static Part rule_for(SchemaReader *reader, const Schema *schema) {
  uint32_t id = table_intern(reader->vm, &reader->rules, schema->conjuncts, schema->count * sizeof(Conjunct));
  if (reader->vm->status) return PART_NEVER;
  Part *rule = &reader->rules.entries[id].value;
  if (!*rule) *rule = rule_declare(reader->grammar);
  return *rule;
}

static Part use_rule(SchemaReader *reader, const Schema *schema, Part next) {
  return part_repeat(reader->grammar, rule_for(reader, schema), 1, 1, next);
}

static Value json_of(Vm *vm, Value value) {
  JsonStyle style = {.indent = value_none()};
  style.item_separator = string_from_ascii(vm, ", ");
  style.key_separator = string_from_ascii(vm, ": ");
  Writer out = {0};
  write_json(vm, &out, value, &style);
  return written_string(vm, &out);
}

static Part constant(SchemaReader *reader, Value value, Part next) {
  Value text = json_of(reader->vm, value);
  uint32_t error_at; // a number may have overflowed to Infinity
  if (value_from_json(reader->vm, text, &error_at).type == VALUE_UNDEFINED) return PART_NEVER;
  return part_literal(reader->grammar, string_to_utf8(reader->vm, text, NULL), next);
}

static Part quoted_repeat(Grammar *grammar, Part rule, uint32_t least, uint32_t most, Part next) {
  return part_literal(grammar, "\"",
                      part_repeat(grammar, rule, least, most, part_literal(grammar, "\"", next)));
}

// Conditions on one string, which all end in `end`.
typedef struct {
  Part part, end;
  bool has_any;
} Conditions;

static Conditions begin_conditions(Grammar *grammar) {
  Conditions conditions = {.end = grammar_declare(grammar)};
  grammar_define(grammar, conditions.end, PART_END);
  return conditions;
}

static void add_condition(Grammar *grammar, Conditions *all, Part part) {
  all->part = all->has_any ? part_intersect(grammar, all->part, part, false, all->end) : part;
  all->has_any = true;
}

static void add_pattern(SchemaReader *reader, Conditions *all, const Value *source, const char *pattern,
                        size_t size) {
  const char *problem;
  Grammar *grammar = reader->grammar;
  Part inside = pattern_compile(grammar, pattern, size, part_literal(grammar, "\"", all->end), &problem);
  if (problem) schema_refuse(reader, source, "pattern", problem);
  add_condition(grammar, all, part_literal(grammar, "\"", inside));
}

static Part finish_string(SchemaReader *reader, const Schema *schema, Conditions *all, Part next) {
  Grammar *grammar = reader->grammar;
  bool is_listed = all->has_any;
  for (uint32_t i = 0; i < schema->count; i++) {
    const Value *pattern = schema_get(schema, i, "pattern"), *format = schema_get(schema, i, "format");
    size_t size;
    const char *text = pattern ? string_to_utf8(reader->vm, *pattern, &size) : NULL;
    if (text) add_pattern(reader, all, schema->conjuncts[i].source, text, size);
    text = format ? pattern_of_format(*format) : NULL;
    if (text) add_pattern(reader, all, schema->conjuncts[i].source, text, strlen(text));
  }
  uint32_t least, most;
  schema_counts(schema, "minLength", "maxLength", &least, &most);
  if (all->has_any && !is_listed && most != UNBOUNDED && most > least)
    most = least + LESSER(most - least, MAX_LENGTHS_WITH_PATTERN);
  if (!all->has_any || least || most != UNBOUNDED)
    add_condition(grammar, all, quoted_repeat(grammar, grammar->character, least, most, all->end));
  grammar_define(grammar, all->end, next);
  return all->part;
}

// Compares texts, since in Python's eyes true equals 1.
static bool is_listed_in(Vm *vm, Value values, Value value) {
  for (uint32_t i = 0; i < values.count; i++)
    if (value_equal(vm, values.items[i], value) &&
        value_equal(vm, json_of(vm, values.items[i]), json_of(vm, value)))
      return true;
  return false;
}

// Whether a value of the list `index` meets the bounds, and is in the later lists.
static bool is_allowed(SchemaReader *reader, const Schema *schema, uint32_t index, Value value) {
  static const char UNCHECKED[][21] = {"properties",    "required", "additionalProperties",
                                       "propertyNames", "items",    "prefixItems",
                                       "minItems",      "maxItems"};
  uint32_t type = type_of_value(value);
  for (size_t i = 0; type & (TYPE_ARRAY | TYPE_OBJECT) && i < LENGTH_OF(UNCHECKED); i++) {
    const Value *holder = schema_holder(schema, UNCHECKED[i]);
    if (holder)
      schema_refuse(reader, holder, UNCHECKED[i],
                    "is not supported beside an enum or const of arrays or objects");
  }
  double low, high;
  schema_bounds(schema, &low, &high);
  if (type & (TYPE_INTEGER | TYPE_FRACTION) && !number_is_between(number_of(value), low, high)) return false;
  while (++index < 2 * schema->count) {
    Value values = schema_values(schema, index);
    if (is_array(values) && !is_listed_in(reader->vm, values, value)) return false;
  }
  return true;
}

// Says whether the schema lists its values, and if so gives those of these types.
static bool find_listed(SchemaReader *reader, const Schema *schema, uint32_t types, Part next, Part *part) {
  for (uint32_t index = 0; index < 2 * schema->count; index++) {
    Value values = schema_values(schema, index);
    if (!is_array(values)) continue;
    *part = PART_NEVER;
    for (uint32_t i = 0; i < values.count && vm_spend(reader->vm, 16); i++)
      if (type_of_value(values.items[i]) & types && is_allowed(reader, schema, index, values.items[i]))
        *part = grammar_either(reader->grammar, *part, constant(reader, values.items[i], next));
    return true;
  }
  return false;
}

static Part string_part(SchemaReader *reader, const Schema *schema, Conditions *all, Part next) {
  if (!(schema_types(schema) & TYPE_STRING)) return PART_NEVER;
  Part listed;
  if (find_listed(reader, schema, TYPE_STRING, all->end, &listed))
    add_condition(reader->grammar, all, listed);
  return finish_string(reader, schema, all, next);
}

static Part after_comma(Grammar *grammar, Part next) {
  return part_literal(grammar, ",", grammar_space(grammar, next));
}

static Part array_part(SchemaReader *reader, const Schema *schema, Part next) {
  Grammar *grammar = reader->grammar;
  uint32_t least, most, apart = schema_prefix_count(schema);
  schema_counts(schema, "minItems", "maxItems", &least, &most);
  apart = LESSER(GREATER(apart, 1), most); // the first item has no comma before it
  Part bracket = part_literal(grammar, "]", next), close = grammar_space(grammar, bracket);
  Schema item;
  schema_of_item(reader, schema, apart, &item);
  Part more = rule_declare(grammar), items = PART_NEVER;
  grammar_define(grammar, more, after_comma(grammar, use_rule(reader, &item, rule_end(more))));
  Part rest = part_repeat(grammar, more, least > apart ? least - apart : 0,
                          most == UNBOUNDED ? most : most - apart, close);
  for (uint32_t i = apart; i--;) {
    schema_of_item(reader, schema, i, &item);
    items = use_rule(reader, &item, rest);
    if (i) rest = grammar_either(grammar, after_comma(grammar, items), i >= least ? close : PART_NEVER);
  }
  return part_literal(grammar, "[",
                      grammar_space(grammar, grammar_either(grammar, items, least ? PART_NEVER : bracket)));
}

// Any key that is not in the dict. Each has one spelling, so none can pass for one that is.
static Part other_key(SchemaReader *reader, Value properties, Part end) {
  static const CharacterSet EVERYTHING = {.is_negated = true};
  Grammar *grammar = reader->grammar;
  Part character = rule_declare(grammar), declared = PART_NEVER;
  grammar_define(grammar, character, string_character(grammar, &EVERYTHING, rule_end(character)));
  for (uint32_t i = 0; i < properties.count; i += 2)
    declared = grammar_either(grammar, declared, constant(reader, properties.items[i], end));
  return part_intersect(grammar, quoted_repeat(grammar, character, 0, UNBOUNDED, end), declared, true, end);
}

// A key and its value. With an undefined `name`, the key is none of the `properties`.
static Part entry_part(SchemaReader *reader, const Schema *schema, Value properties, Value name, Part next) {
  Grammar *grammar = reader->grammar;
  Schema inner;
  schema_of_property(reader, schema, name, &inner);
  if (!schema_types(&inner)) return PART_NEVER;
  Part value = use_rule(reader, &inner, next);
  Part colon = part_literal(grammar, ":", grammar_either(grammar, value, part_literal(grammar, " ", value)));

  inner.count = 0;
  for (uint32_t i = 0; i < schema->count; i++)
    schema_add(reader, &inner, schema_get(schema, i, "propertyNames"));
  Fork fork;
  if (schema_take_fork(&inner, &fork))
    return schema_refuse(reader, fork.holder, fork.is_exclusive ? "oneOf" : "anyOf",
                         "is not supported in propertyNames");
  Conditions key = begin_conditions(grammar);
  if (properties.count)
    add_condition(grammar, &key,
                  name.type == VALUE_STRING ? constant(reader, name, key.end)
                                            : other_key(reader, properties, key.end));
  return string_part(reader, &inner, &key, colon);
}

// Whoever lists properties and says nothing of others does not expect the model to invent some.
static Part object_part(SchemaReader *reader, const Schema *schema, Part next) {
  Grammar *grammar = reader->grammar;
  Value properties = schema_properties(reader, schema);
  Part brace = part_literal(grammar, "}", next), close = grammar_space(grammar, brace);
  Part entries = PART_NEVER, rest = grammar_declare(grammar); // what may come next; the same after a value
  if (schema_holder(schema, "additionalProperties") || !schema_holder(schema, "properties"))
    entries = entry_part(reader, schema, properties, value_undefined(), rest);
  grammar_define(grammar, rest, grammar_either(grammar, close, after_comma(grammar, entries)));
  for (uint32_t i = properties.count; i && !reader->vm->status; i -= 2) {
    if (properties.items[i - 1].integer)
      entries = brace = close = PART_NEVER; // a required one is not skipped
    entries = grammar_either(grammar, entries,
                             entry_part(reader, schema, properties, properties.items[i - 2], rest));
    rest = grammar_either(grammar, close, after_comma(grammar, entries));
  }
  return part_literal(grammar, "{", grammar_space(grammar, grammar_either(grammar, entries, brace)));
}

// A oneOf is an anyOf if no two of its branches overlap.
static Part fork_part(SchemaReader *reader, const Schema *schema, const Fork *fork, Part next) {
  Part part = PART_NEVER;
  for (uint32_t i = 0; i < fork->branches.count && !reader->vm->status; i++) {
    Schema branch = *schema;
    schema_add(reader, &branch, &fork->branches.items[i]);
    for (uint32_t j = 0; fork->is_exclusive && j < i; j++) {
      Schema other = *schema;
      schema_add(reader, &other, &fork->branches.items[j]);
      if (!schemas_are_disjoint(reader, &branch, &other))
        return schema_refuse(
            reader, fork->holder, "oneOf",
            "has branches that may overlap: give each its own type or a required const, or use anyOf");
    }
    part = grammar_either(reader->grammar, part, use_rule(reader, &branch, next));
  }
  return part;
}

static Part value_part(SchemaReader *reader, Schema *schema, Part next) {
  Grammar *grammar = reader->grammar;
  Fork fork;
  if (schema_take_fork(schema, &fork)) return fork_part(reader, schema, &fork, next);
  uint32_t types = schema_types(schema);
  Conditions conditions = begin_conditions(grammar);
  Part part = string_part(reader, schema, &conditions, next), listed;
  if (find_listed(reader, schema, types & ~(uint32_t)TYPE_STRING, next, &listed))
    return grammar_either(grammar, part, listed);

  if (types & TYPE_NULL) part = grammar_either(grammar, part, part_literal(grammar, "null", next));
  if (types & TYPE_BOOLEAN)
    part = grammar_either(grammar, part, grammar_choice(grammar, (const char *[]){"true", "false"}, 2, next));
  if (types & TYPE_INTEGER) {
    double low, high;
    schema_bounds(schema, &low, &high);
    part = grammar_either(grammar, part, number_between(grammar, low, high, !(types & TYPE_FRACTION), next));
  }
  if (types & TYPE_ARRAY) part = grammar_either(grammar, part, array_part(reader, schema, next));
  if (types & TYPE_OBJECT) part = grammar_either(grammar, part, object_part(reader, schema, next));
  return part;
}

Part grammar_json(Grammar *grammar, const Value *schema, const Value *root, Part next) {
  SchemaReader reader = {grammar, &grammar->vm, schema, root};
  Schema unfolded = {0};
  schema_add(&reader, &unfolded, schema);
  Part part = use_rule(&reader, &unfolded, next);
  for (uint32_t id = 0; id < reader.rules.count && vm_spend(reader.vm, 256); id++) {
    TableEntry entry = reader.rules.entries[id];
    unfolded.count = (uint32_t)(entry.size * sizeof(uint32_t) / sizeof(Conjunct));
    memcpy(unfolded.conjuncts, table_key(&reader.rules, id), unfolded.count * sizeof(Conjunct));
    grammar_define(grammar, entry.value, value_part(&reader, &unfolded, rule_end(entry.value)));
  }
  table_free(reader.vm, &reader.rules);
  return part;
}

Part grammar_json_text(Grammar *grammar, const char *schema, size_t size, Part next) {
  if (size > MAX_SCHEMA_SIZE) return grammar_refuse(grammar, "the schema is over 1 MiB");
  uint32_t error_at;
  Value root = value_from_json(&grammar->vm, string_from_utf8(&grammar->vm, schema, size), &error_at);
  if (root.type == VALUE_UNDEFINED)
    return grammar_refuse(grammar, "the schema is not JSON in UTF-8: see character %u", error_at + 1);
  return grammar_json(grammar, &root, &root, next);
}
