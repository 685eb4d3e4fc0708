// Reads the members of a JSON request, with errors that name them. Null counts as missing.
#pragma once

#include "runtime/embedded/core/base.h"

#include <jansson.h>

// Parses an object. Strings may hold NULs. The caller releases it.
ingot_status parse_object(const char *text, size_t size, json_t **object, ingot_error *error);

// NULL if it is missing.
json_t *field(const json_t *object, const char *name);

// `known` ends with NULL.
ingot_status refuse_other_fields(json_t *object, const char *const *known, ingot_error *error);

// NULL unless the value is a string with no NUL in it.
const char *plain_string(const json_t *value);

// Whether the value is that string.
bool is_text(const json_t *value, const char *text);
