#include "runtime/cli/json_output.h"

#include "runtime/cli/cli.h"

void print_json(json_t *value) {
  if (!value) die(EXIT_FAILURE, "cannot make JSON of text that is not UTF-8");
  json_dumpf(value, stdout, JSON_REAL_PRECISION(7));
  json_decref(value);
  putchar('\n');
}

char *json_as_text(json_t *value) {
  char *text = json_dumps(value, 0);
  if (!text) die(EXIT_FAILURE, "out of memory");
  json_decref(value);
  return text;
}

json_t *speculation_as_json(json_int_t drafted, json_int_t accepted, json_int_t passes) {
  return json_pack("{sI sI sI}", "drafted", drafted, "accepted", accepted, "passes", passes);
}

json_t *tokens_as_json(const uint32_t *tokens, size_t count) {
  json_t *array = json_array();
  for (size_t i = 0; i < count; i++) json_array_append_new(array, json_integer(tokens[i]));
  return array;
}
