// Turns a JSON schema into rules: one for each distinct Schema, so that recursion needs no special care.
#include "runtime/embedded/chat/template/json.h"

#include "runtime/embedded/chat/grammar/schema.h"
#include "runtime/embedded/chat/template/print.h"
#include "runtime/embedded/core/support.h"

// The rule is defined later, by grammar_json.
Part schema_part(SchemaReader *reader, const Schema *schema, Part next) {
  uint32_t id = table_intern(reader->vm, &reader->rules, schema->conjuncts, schema->count * sizeof(Conjunct));
  if (reader->vm->status) return PART_NEVER;
  Part *rule = &reader->rules.entries[id].value;
  if (!*rule) *rule = rule_declare(reader->grammar);
  return part_repeat(reader->grammar, *rule, 1, 1, next);
}

static Value json_of(Vm *vm, Value value) {
  JsonStyle style = {.indent = value_none()};
  style.item_separator = string_from_ascii(vm, ", ");
  style.key_separator = string_from_ascii(vm, ": ");
  Writer out = {0};
  write_json(vm, &out, value, &style);
  return written_string(vm, &out);
}

Part constant_part(SchemaReader *reader, Value value, Part next) {
  Value text = json_of(reader->vm, value);
  uint32_t error_at; // a number may have overflowed to Infinity
  if (value_from_json(reader->vm, text, &error_at).type == VALUE_UNDEFINED) return PART_NEVER;
  return part_literal(reader->grammar, string_to_utf8(reader->vm, text, NULL), next);
}

Part listed_part(SchemaReader *reader, Value values, uint32_t types, Part next) {
  Part part = PART_NEVER;
  for (uint32_t i = 0; i < values.count && !reader->vm->status; i++)
    if (type_of_value(values.items[i]) & types)
      part = grammar_either(reader->grammar, part, constant_part(reader, values.items[i], next));
  return part;
}

Part after_comma(Grammar *grammar, Part next) {
  return next ? part_literal(grammar, ",", grammar_space(grammar, next)) : PART_NEVER;
}

// A oneOf is taken as an anyOf.
static Part fork_part(SchemaReader *reader, const Schema *schema, Value branches, Part next) {
  Part part = PART_NEVER;
  for (uint32_t i = 0; i < branches.count && !reader->vm->status; i++) {
    Schema branch = *schema;
    schema_add(reader, &branch, &branches.items[i]);
    part = grammar_either(reader->grammar, part, schema_part(reader, &branch, next));
  }
  return part;
}

static Part choice_part(SchemaReader *reader, Value values, Part next) {
  Part part = PART_NEVER;
  for (uint32_t i = 0; i < values.count && !reader->vm->status; i++)
    part = grammar_either(reader->grammar, part, spelt_constant(reader, values.items[i], next));
  return part;
}

static Part value_part(SchemaReader *reader, Schema *schema, Part next) {
  Grammar *grammar = reader->grammar;
  Value values = schema_values(reader, schema);
  if (is_array(values)) return choice_part(reader, values, next);
  const Value *branches = schema_take_fork(schema);
  if (branches) return fork_part(reader, schema, *branches, next);

  Part end = part_open_end(grammar);
  Part part = reader->quote ? quoted_string_part(reader, schema, next)
                            : scalar_part(reader, schema, TYPE_STRING, end);
  part = grammar_either(grammar, part, scalar_part(reader, schema, TYPE_NUMBER, end));
  grammar_define(grammar, end, next);
  uint32_t types = schema_types(reader, schema);
  const Value WORDS[] = {value_none(), value_boolean(true), value_boolean(false)};
  for (const Value *word = WORDS; word < WORDS + COUNT_OF(WORDS); word++)
    if (types & type_of_value(*word) && schema_allows(reader, schema, word, NULL))
      part = grammar_either(grammar, part, constant_part(reader, *word, next));
  if (types & TYPE_ARRAY) part = grammar_either(grammar, part, array_part(reader, schema, next));
  if (types & TYPE_OBJECT) part = grammar_either(grammar, part, object_part(reader, schema, next));
  return part;
}

Part grammar_json(Grammar *grammar, const Value *schema, const Value *root, Part next) {
  return grammar_quoted_json(grammar, schema, root, NULL, next);
}

Part grammar_quoted_json(Grammar *grammar, const Value *schema, const Value *root, const char *quote,
                         Part next) {
  SchemaReader reader = {grammar, &grammar->vm, {&grammar->vm, &grammar->error, root}, .quote = quote};
  document_check(&reader.document, schema);
  Schema unfolded = {0};
  schema_add(&reader, &unfolded, schema);
  Part part = schema_part(&reader, &unfolded, next);
  for (uint32_t id = 0; id < reader.rules.count && vm_spend(reader.vm, 256); id++) {
    TableEntry entry = reader.rules.entries[id];
    unfolded.count = (uint32_t)(entry.size * sizeof(uint32_t) / sizeof(Conjunct));
    memcpy(unfolded.conjuncts, table_key(&reader.rules, id), unfolded.count * sizeof(Conjunct));
    grammar_define(grammar, entry.value, value_part(&reader, &unfolded, rule_end(entry.value)));
  }
  table_free(reader.vm, &reader.rules);
  document_free(&reader.document);
  return part;
}

Part grammar_bare_string(Grammar *grammar, const Value *schema, const Value *root, Part next) {
  SchemaReader reader = {grammar, &grammar->vm, {&grammar->vm, &grammar->error, root}};
  document_check(&reader.document, schema);
  Schema unfolded = {0};
  schema_add(&reader, &unfolded, schema);
  Part strings = strings_part(&reader, &unfolded, part_open_end(grammar));
  document_free(&reader.document);
  return part_unquote(grammar, strings, next);
}
