// YAML and JSON files as trees whose values know their file and line, for error messages.
#pragma once

#include "compiler/base/job.h"

typedef struct {
  Job *job;
  const char *name;
  json_t *places; // "model_config.vocab_size" -> "recipe.yaml:7"
} Document;

// A key of a document, which may be absent. A zeroed Field is an absent document.
typedef struct {
  Document *document;
  const char *path; // "model_config.vocab_size"; empty for the whole document
  json_t *value;    // NULL if absent
} Field;

// Both read a file whose top level is a mapping. Repeated keys are errors.
bool document_read_yaml(Job *job, const char *path, Field *root, Error *error);
bool document_read_json(Job *job, const char *path, Field *root, Error *error);

Field document_empty(Job *job, const char *name);

// Replaces the value at a dotted path, taking over the reference. Errors about it will point to `place`.
void document_set(Field root, const char *path, json_t *value, const char *place);

// Applies "KEY=VALUE", where the value is YAML.
bool document_assign(Field root, const char *assignment, Error *error);

Field field_get(Field parent, const char *key);

// An item of a list, absent past the end. A single value counts as a list of one.
Field field_item(Field list, size_t index);

// Present, and not null.
bool field_is_set(Field field);

// The first if it is set, otherwise the second.
Field field_or(Field first, Field second);

// Whether the command line gave the value.
bool field_is_from_flag(Field field);

const char *field_place(Field field); // "recipe.yaml:7"
const char *field_text(Field field);  // the value, as JSON

// Fails with "recipe.yaml:7: key <message>".
bool field_fail(Field field, Error *error, const char *format, ...) __attribute__((format(printf, 3, 4)));

// The same, as a note that stops nothing.
void field_note(Field field, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Each leaves the result alone if the field is not set. Numbers and truth values may be quoted.
bool field_string(Field field, const char **result, Error *error);
bool field_bool(Field field, bool *result, Error *error);
bool field_number(Field field, double minimum, double maximum, double *result, Error *error);
bool field_integer(Field field, uint32_t minimum, uint32_t maximum, uint32_t *result, Error *error);
bool field_mapping(Field field, Error *error);

// Whether the field is this number, or this word in any letter case.
bool field_equals(Field field, double number);
bool field_is_word(Field field, const char *word);

// Fails on the first key that is not in the NULL-terminated list. With `tolerate_new`, a key that is not
// even close to one gets only a note.
bool field_check_keys(Field mapping, const char *const *keys, bool tolerate_new, Error *error);
