#include "compiler/recipe/module_patterns.h"

#include "compiler/base/regex.h"

#include <string.h>

enum { MAX_PATTERNS = 2048, MAX_PATTERN_SIZE = 512, STEP_LIMIT = 10000 };

// As in PEFT, the key must match the whole name, or all of it after one of its dots.
static bool match_pattern(const char *key, Field value, const char *const *modules, size_t count,
                          Field *values, Error *error) {
  Arena arena = {0};
  Regex *regex = regex_compile(&arena, arena_format(&arena, "^(.*\\.)?(%s)$", key), STEP_LIMIT, error);
  bool searched = regex != NULL;
  for (size_t i = 0; searched && i < count; i++) {
    bool found = false;
    searched = values[i].value || regex_search(regex, modules[i], &(size_t){0}, &found, error);
    if (found) values[i] = value;
  }
  arena_free(&arena);
  return searched;
}

bool match_module_patterns(Field patterns, const char *const *modules, size_t count, Field *values,
                           Error *error) {
  if (!field_mapping(patterns, error)) return false;
  if (json_object_size(patterns.value) > MAX_PATTERNS)
    return field_fail(patterns, error, "has more than %d keys", MAX_PATTERNS);
  const char *key;
  json_t *value;
  json_object_foreach (patterns.value, key, value) {
    Field field = field_get(patterns, key);
    Error cause;
    if (!field_is_set(field)) return field_fail(field, error, "must be a number, not null");
    if (strlen(key) > MAX_PATTERN_SIZE)
      return field_fail(patterns, error, "has a key of over %d bytes", MAX_PATTERN_SIZE);
    if (!match_pattern(key, field, modules, count, values, &cause))
      return field_fail(field, error, "cannot be used as a regular expression: %s", cause.message);
  }
  return true;
}
