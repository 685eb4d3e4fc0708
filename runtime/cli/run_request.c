#include "runtime/cli/run_request.h"

#include "runtime/cli/input.h"
#include "runtime/cli/json_output.h"
#include "runtime/cli/render.h"
#include "runtime/common/text.h"

#include <string.h>

static json_t *as_string(const char *text, size_t size, const char *what) {
  json_t *string = json_stringn(text, size);
  if (!string) die(EXIT_FAILURE, "%s is not valid UTF-8; save or convert it as UTF-8", what);
  return string;
}

static void add_prompt(json_t *keys, const ingot_pack *pack, const RunFlags *flags) {
  if (!flags->raw) require_template(pack);
  size_t size;
  char *text = read_input_before(flags->prompt, flags->reads_stdin, &size);
  if (!flags->raw && size == 0)
    die(EXIT_USAGE, "the prompt is empty; give one with -p TEXT or on standard input");
  json_t *prompt = as_string(text, size, "the prompt");
  free(text);
  if (flags->raw) {
    json_object_set_new(keys, "prompt", prompt);
    return;
  }
  json_t *messages = json_pack("[{ss so}]", "role", "user", "content", prompt);
  if (flags->system)
    json_array_insert_new(messages, 0,
                          json_pack("{ss so}", "role", "system", "content",
                                    as_string(flags->system, strlen(flags->system), "--system")));
  json_object_set_new(keys, "messages", messages);
}

const char *schema_path(const char *flag) {
  return flag && flag[strspn(flag, " \t\r\n")] != '{' ? flag : NULL;
}

static json_t *read_schema(const char *flag) {
  size_t size = strlen(flag);
  const char *problem = NULL;
  char *file = schema_path(flag) ? text_read_file(flag, &size, &problem) : NULL;
  if (problem) die(EXIT_FAILURE, "cannot read %s: %s", flag, problem);
  json_error_t error;
  json_t *schema = json_loadb(file ? file : flag, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
  if (!schema) die(EXIT_USAGE, "--json-schema: line %d: %s", error.line, error.text);
  free(file);
  return schema;
}

ingot_reply *create_run_reply(const ingot_pack *pack, const ingot_request *defaults, const RunFlags *flags) {
  json_t *keys = thinking_keys(&flags->thinking);
  if (flags->schema)
    json_object_set_new(
        keys, "response_format",
        json_pack("{ss s{so}}", "type", "json_schema", "json_schema", "schema", read_schema(flags->schema)));
  if (flags->choices.count) json_object_set_new(keys, "choices", json_array());
  for (size_t i = 0; i < flags->choices.count; i++) {
    const char *choice = flags->choices.items[i];
    json_array_append_new(json_object_get(keys, "choices"), as_string(choice, strlen(choice), "--choice"));
  }
  if (!flags->tokens) add_prompt(keys, pack, flags);

  char *json = json_as_text(keys);
  struct tm now;
  ingot_chat_request request = {sizeof request, .json = json, .json_size = strlen(json),
                                .now = local_now(&now)};
  ingot_reply_options options = {sizeof options, defaults, .raw = flags->raw};
  ingot_reply *reply;
  ingot_error error;
  check(ingot_reply_create(pack, &request, &options, &reply, &error), &error);
  free(json);
  return reply;
}
