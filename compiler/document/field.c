// Typed access to a document's values.
#include "compiler/document/document.h"

#include "compiler/base/path.h"
#include "compiler/document/scalar.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static Arena *arena_of(Field field) { return &field.document->job->arena; }

Field field_get(Field parent, const char *key) {
  if (!parent.document) return parent;
  const char *path = arena_format(arena_of(parent), "%s%s%s", parent.path, parent.path[0] ? "." : "", key);
  return (Field){parent.document, path, json_object_get(parent.value, key)};
}

Field field_item(Field list, size_t index) {
  if (json_is_array(list.value))
    list.value = json_array_get(list.value, index);
  else if (index || !field_is_set(list))
    list.value = NULL;
  return list;
}

bool field_is_set(Field field) { return field.value && !json_is_null(field.value); }

Field field_or(Field first, Field second) { return field_is_set(first) ? first : second; }

const char *field_place(Field field) {
  char *path = arena_format(arena_of(field), "%s", field.path);
  for (;;) {
    const char *place = json_string_value(json_object_get(field.document->places, path));
    if (place) return place;
    char *dot = strrchr(path, '.');
    if (!dot) return field.document->name;
    *dot = '\0';
  }
}

bool field_is_from_flag(Field field) { return starts_with(field_place(field), "--"); }

const char *field_text(Field field) {
  char *text = json_dumps(field.value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
  const char *copy = arena_format(arena_of(field), "%s", text ? text : "null");
  free(text);
  return copy;
}

static void describe(Field field, Error *result, const char *format, va_list arguments) {
  Error problem;
  vsnprintf(problem.message, sizeof problem.message, format, arguments);
  fail(result, "%s: %s %s", field_place(field), field.path, problem.message);
}

bool field_fail(Field field, Error *error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  describe(field, error, format, arguments);
  va_end(arguments);
  return false;
}

void field_note(Field field, const char *format, ...) {
  Error note;
  va_list arguments;
  va_start(arguments, format);
  describe(field, &note, format, arguments);
  va_end(arguments);
  job_note(field.document->job, note.message);
}

static json_t *unquoted(Field field) {
  const char *text = json_string_value(field.value);
  return text ? job_keep(field.document->job, scalar_value(text)) : field.value;
}

bool field_equals(Field field, double number) {
  json_t *value = unquoted(field);
  return json_is_number(value) && json_number_value(value) == number;
}

bool field_is_word(Field field, const char *word) {
  return json_is_string(field.value) && !strcasecmp(json_string_value(field.value), word);
}

bool field_string(Field field, const char **result, Error *error) {
  if (!field_is_set(field)) return true;
  if (!json_string_length(field.value))
    return field_fail(field, error, "must be a name or text, not %s", field_text(field));
  *result = json_string_value(field.value);
  return true;
}

bool field_bool(Field field, bool *result, Error *error) {
  if (!field_is_set(field)) return true;
  const json_t *value = unquoted(field);
  if (json_is_true(value) || field_is_word(field, "yes") || field_equals(field, 1))
    *result = true;
  else if (json_is_false(value) || field_is_word(field, "no") || field_equals(field, 0))
    *result = false;
  else
    return field_fail(field, error, "must be true or false, not %s", field_text(field));
  return true;
}

static bool number_within(Field field, double minimum, double maximum, double *number) {
  json_t *value = unquoted(field);
  *number = json_number_value(value);
  return json_is_number(value) && *number >= minimum && *number <= maximum;
}

bool field_number(Field field, double minimum, double maximum, double *result, Error *error) {
  if (!field_is_set(field) || number_within(field, minimum, maximum, result)) return true;
  return field_fail(field, error, "must be a number from %g to %g, not %s", minimum, maximum,
                    field_text(field));
}

bool field_integer(Field field, uint32_t minimum, uint32_t maximum, uint32_t *result, Error *error) {
  if (!field_is_set(field)) return true;
  double number;
  if (!number_within(field, minimum, maximum, &number) || number != (uint32_t)number)
    return field_fail(field, error, "must be a whole number from %u to %u, not %s", minimum, maximum,
                      field_text(field));
  *result = (uint32_t)number;
  return true;
}

bool field_mapping(Field field, Error *error) {
  if (!field_is_set(field) || json_is_object(field.value)) return true;
  return field_fail(field, error, "must be a mapping of keys to values, not %s", field_text(field));
}

// Levenshtein's distance, ignoring letter case.
static size_t edit_distance(const char *word, const char *known) {
  size_t row[64], size = strlen(known);
  if (size >= COUNT_OF(row) || strlen(word) >= COUNT_OF(row)) return SIZE_MAX;
  for (size_t j = 0; j <= size; j++) row[j] = j;
  for (; *word; word++) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= size; j++) {
      size_t replaced = diagonal + (tolower((unsigned char)*word) != tolower((unsigned char)known[j - 1]));
      diagonal = row[j];
      row[j] = smaller(replaced, smaller(row[j], row[j - 1]) + 1);
    }
  }
  return row[size];
}

static const char *closest_word(const char *word, const char *const *words) {
  const char *closest = NULL;
  size_t best = strlen(word) < 5 ? 2 : 3;
  for (; *words; words++) {
    size_t distance = edit_distance(word, *words);
    if (distance >= best) continue;
    best = distance;
    closest = *words;
  }
  return closest;
}

static const char *first_completion(const char *start, const char *const *words) {
  size_t size = strlen(start);
  for (; *words && size >= 4; words++)
    if (!strncasecmp(*words, start, size)) return *words;
  return NULL;
}

static bool contains(const char *const *words, const char *word) {
  for (; *words; words++)
    if (!strcmp(*words, word)) return true;
  return false;
}

bool field_check_keys(Field mapping, const char *const *keys, bool tolerate_new, Error *error) {
  if (!field_mapping(mapping, error)) return false;
  const char *key;
  json_t *value;
  json_object_foreach (mapping.value, key, value) {
    if (contains(keys, key)) continue;
    Field field = field_get(mapping, key);
    const char *meant = closest_word(key, keys);
    if (!meant) meant = first_completion(key, keys);
    if (meant) return field_fail(field, error, "is not a known key; did you mean %s?", meant);
    if (!tolerate_new || field_is_from_flag(field)) return field_fail(field, error, "is not a known key");
    field_note(field, "is not a known key, and has no effect");
  }
  return true;
}
