#include "runtime/cli/fields.h"

#include <string.h>

ingot_status parse_object(const char *text, size_t size, json_t **object, ingot_error *error) {
  json_error_t cause;
  *object = json_loadb(text, size, JSON_ALLOW_NUL | JSON_DECODE_ANY, &cause);
  if (!*object)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "the request is not valid JSON at byte %d: %s",
                      cause.position, cause.text);
  if (json_is_object(*object)) return INGOT_OK;
  json_decref(*object);
  *object = NULL;
  return ingot_fail(error, INGOT_ERROR_ARGUMENT, "the request must be a JSON object");
}

json_t *field(const json_t *object, const char *name) {
  json_t *value = json_object_get(object, name);
  return json_is_null(value) ? NULL : value;
}

ingot_status refuse_other_fields(json_t *object, const char *const *known, ingot_error *error) {
  const char *name;
  json_t *value;
  json_object_foreach (object, name, value) {
    const char *const *match = known;
    while (*match && strcmp(*match, name) != 0) match++;
    if (!*match && !json_is_null(value))
      return ingot_fail(error, INGOT_ERROR_UNSUPPORTED, "\"%s\" is not supported", name);
  }
  return INGOT_OK;
}

const char *plain_string(const json_t *value) {
  const char *text = json_string_value(value);
  return text && strlen(text) == json_string_length(value) ? text : NULL;
}

bool is_text(const json_t *value, const char *text) {
  return plain_string(value) && strcmp(json_string_value(value), text) == 0;
}
