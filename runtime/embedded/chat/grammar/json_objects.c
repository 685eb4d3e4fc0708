// Declared properties come in the schema's order, and others after them.
#include "runtime/embedded/chat/grammar/characters.h"
#include "runtime/embedded/chat/grammar/pattern.h"
#include "runtime/embedded/chat/grammar/schema.h"

enum { MAX_KEY_PAIRS = 8192 };

typedef struct {
  SchemaReader *reader;
  const Schema *schema;
  Value properties; // as from schema_properties
  Schema names;
} Object;

static Part after_key(SchemaReader *reader, const Schema *property, Part next) {
  Grammar *grammar = reader->grammar;
  Part value = schema_part(reader, property, next);
  return part_literal(grammar, ":", grammar_either(grammar, value, part_literal(grammar, " ", value)));
}

static Part declared_entry(const Object *object, const Value *name, Part next) {
  if (!schema_allows(object->reader, &object->names, name, NULL)) return PART_NEVER;
  Schema property;
  schema_of_property(object->reader, object->schema, *name, &property);
  return spelt_key(object->reader, *name, after_key(object->reader, &property, next));
}

// A key that is not declared. If some are ruled out, each has one spelling, so none can pass for another.
static Part other_key(const Object *object, Part end) {
  static const CharacterSet EVERYTHING = {.is_negated = true};
  Grammar *grammar = object->reader->grammar;
  Part key = strings_part(object->reader, &object->names, end);
  if (!object->properties.count && !schema_find(object->schema, KEYWORD_PATTERN_PROPERTIES)) return key;
  Part character = rule_declare(grammar), declared = PART_NEVER;
  grammar_define(grammar, character, string_character(grammar, &EVERYTHING, rule_end(character)));
  for (uint32_t i = 0; i < object->properties.count; i += 2)
    declared =
        grammar_either(grammar, declared, constant_part(object->reader, object->properties.items[i], end));
  Part any = part_literal(grammar, "\"",
                          part_repeat(grammar, character, 0, UNBOUNDED, part_literal(grammar, "\"", end)));
  Part other = part_narrow(grammar, any, declared, true, UNBOUNDED, end);
  return object->names.count ? part_narrow(grammar, key, other, false, MAX_KEY_PAIRS, end) : other;
}

// A key that is not declared, and its value. The key matches `pattern`, which is a key of some
// patternProperties; or with NULL, none of those.
static Part other_entry(const Object *object, const Value *pattern, Part next) {
  SchemaReader *reader = object->reader;
  Grammar *grammar = reader->grammar;
  const Schema *schema = object->schema;
  Schema property = {0};
  if (pattern) schema_add(reader, &property, pattern + 1);
  for (uint32_t i = 0; i < schema->count; i++)
    if (!pattern || !schema_get(schema, i, KEYWORD_PATTERN_PROPERTIES))
      schema_add(reader, &property, schema_get(schema, i, KEYWORD_ADDITIONAL_PROPERTIES));
  if (!schema_types(reader, &property)) return PART_NEVER;

  Part end = part_open_end(grammar), key = other_key(object, end);
  if (pattern)
    key = part_narrow(grammar, pattern_part(grammar, *pattern, "\"", end), key, false, MAX_KEY_PAIRS, end);
  for (uint32_t i = 0; !pattern && i < schema->count; i++) {
    const Value *patterns = schema_get(schema, i, KEYWORD_PATTERN_PROPERTIES);
    for (uint32_t p = 0; patterns && p < patterns->count; p += 2)
      key = part_narrow(grammar, key, pattern_part(grammar, patterns->items[p], "\"", end), true,
                        MAX_KEY_PAIRS, end);
  }
  if (reader->quote) return bare_keys_part(reader, key, end, after_key(reader, &property, next));
  grammar_define(grammar, end, after_key(reader, &property, next));
  return key;
}

// Whoever describes properties and says nothing of others does not expect the model to invent some.
static Part other_entries(const Object *object, uint32_t least, Part next) {
  const Schema *schema = object->schema;
  bool is_described = schema_find(schema, KEYWORD_PATTERN_PROPERTIES) ||
                      (schema_find(schema, KEYWORD_PROPERTIES) && least <= object->properties.count / 2);
  Part entries = !is_described || schema_find(schema, KEYWORD_ADDITIONAL_PROPERTIES)
                     ? other_entry(object, NULL, next)
                     : PART_NEVER;
  for (uint32_t i = 0; i < schema->count; i++) {
    const Value *patterns = schema_get(schema, i, KEYWORD_PATTERN_PROPERTIES);
    for (uint32_t p = 0; patterns && p < patterns->count && !object->reader->vm->status; p += 2)
      entries =
          grammar_either(object->reader->grammar, entries, other_entry(object, &patterns->items[p], next));
  }
  return entries;
}

// What follows the opening brace, where no property is declared, and so entries can be counted.
static Part dictionary_part(const Object *object, uint32_t least, uint32_t most, Part brace) {
  Grammar *grammar = object->reader->grammar;
  Part entry = rule_declare(grammar), more = rule_declare(grammar), entries = PART_NEVER;
  grammar_define(grammar, entry, other_entries(object, least, rule_end(entry)));
  grammar_define(grammar, more, after_comma(grammar, part_repeat(grammar, entry, 1, 1, rule_end(more))));
  if (most) {
    Part rest = part_repeat(grammar, more, least ? least - 1 : 0, most - (most != UNBOUNDED),
                            grammar_space(grammar, brace));
    entries = part_repeat(grammar, entry, 1, 1, rest);
  }
  return grammar_either(grammar, entries, least ? PART_NEVER : brace);
}

static Part record_part(const Object *object, uint32_t least, Part brace) {
  Grammar *grammar = object->reader->grammar;
  Part close = grammar_space(grammar, brace), rest = grammar_declare(grammar); // what may follow a value
  Part entries = other_entries(object, least, rest);
  grammar_define(grammar, rest, grammar_either(grammar, close, after_comma(grammar, entries)));
  for (uint32_t i = object->properties.count; i && !grammar->vm.status; i -= 2) {
    if (object->properties.items[i - 1].integer)
      entries = brace = close = PART_NEVER; // a required one is not skipped
    entries =
        grammar_either(grammar, entries, declared_entry(object, &object->properties.items[i - 2], rest));
    rest = grammar_either(grammar, close, after_comma(grammar, entries));
  }
  return grammar_either(grammar, entries, least ? PART_NEVER : brace);
}

Part object_part(SchemaReader *reader, const Schema *schema, Part next) {
  Grammar *grammar = reader->grammar;
  Object object = {reader, schema, schema_properties(reader, schema)};
  for (uint32_t i = 0; i < schema->count; i++)
    schema_add(reader, &object.names, schema_get(schema, i, KEYWORD_PROPERTY_NAMES));
  uint32_t least, most;
  schema_counts(schema, KEYWORD_MIN_PROPERTIES, KEYWORD_MAX_PROPERTIES, &least, &most);
  Part brace = part_literal(grammar, "}", next);
  Part inside = object.properties.count ? record_part(&object, least, brace)
                                        : dictionary_part(&object, least, most, brace);
  return part_literal(grammar, "{", grammar_space(grammar, inside));
}
