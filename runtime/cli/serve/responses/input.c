// The items of a request's "input", as chat messages. An assistant's turn is several items but one message.
#include "runtime/cli/serve/responses/input.h"

#include "runtime/cli/cli.h"
#include "runtime/cli/fields.h"

static ingot_status write_parts(FILE *text, const json_t *parts, ingot_error *error) {
  for (size_t i = 0; i < json_array_size(parts); i++) {
    const json_t *part = json_array_get(parts, i), *type = field(part, "type");
    const json_t *words = field(part, is_text(type, "refusal") ? "refusal" : "text");
    if (!json_is_string(words) && plain_string(type))
      return ingot_fail(error, INGOT_ERROR_UNSUPPORTED,
                        "a part of the type \"%s\" has no text, and only text is supported",
                        plain_string(type));
    if (!json_is_string(words))
      return ingot_fail(error, INGOT_ERROR_ARGUMENT, "a part needs a \"type\" and a \"text\"");
    (void)fwrite(json_string_value(words), 1, json_string_length(words), text);
  }
  return INGOT_OK;
}

// An item's member that is a string or an array of parts, as a string that the caller releases.
static ingot_status read_text(const json_t *item, const char *key, json_t **string, ingot_error *error) {
  json_t *value = field(item, key);
  if (json_is_string(value)) {
    *string = json_incref(value);
    return INGOT_OK;
  }
  if (!json_is_array(value))
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "\"%s\" must be a string or an array of parts", key);
  char *bytes;
  size_t size;
  FILE *text = open_memstream(&bytes, &size);
  if (!text) die(EXIT_FAILURE, "out of memory");
  ingot_status status = write_parts(text, value, error);
  if (fclose(text) != 0) die(EXIT_FAILURE, "out of memory");
  if (!status) *string = json_stringn(bytes, size);
  free(bytes);
  return status;
}

static ingot_status require_string(const json_t *item, const char *key, ingot_error *error) {
  if (json_is_string(field(item, key))) return INGOT_OK;
  return ingot_fail(error, INGOT_ERROR_ARGUMENT, "\"%s\" must be a string", key);
}

static json_t *last_message(const json_t *messages) {
  return json_array_get(messages, json_array_size(messages) - 1);
}

// The assistant's message that an item joins, which is a new one if `begins_turn`.
static json_t *assistant_turn(json_t *messages, bool begins_turn) {
  if (begins_turn || !is_text(field(last_message(messages), "role"), "assistant"))
    json_array_append_new(messages, json_pack("{ss}", "role", "assistant"));
  return last_message(messages);
}

// The array under a key, which is added if there is none.
static json_t *list_in(json_t *message, const char *key) {
  if (!field(message, key)) json_object_set_new(message, key, json_array());
  return field(message, key);
}

static ingot_status add_message(json_t *messages, const json_t *item, ingot_error *error) {
  json_t *text = NULL, *role = field(item, "role"), *last = last_message(messages);
  bool is_assistant = is_text(role, "assistant");
  if (!is_assistant && !is_text(role, "user") && !is_text(role, "system") && !is_text(role, "developer"))
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "\"role\" must be user, assistant, system or developer");
  TRY(read_text(item, "content", &text, error));
  if (is_assistant) {
    json_t *turn = assistant_turn(messages, field(last, "content") && !field(last, "tool_calls"));
    json_array_append_new(list_in(turn, "content"), json_pack("{ss so}", "type", "text", "text", text));
  } else {
    json_array_append_new(messages, json_pack("{sO so}", "role", role, "content", text));
  }
  return INGOT_OK;
}

static ingot_status add_reasoning(json_t *messages, const json_t *item, ingot_error *error) {
  const json_t *content = field(item, "content");
  const char *key = json_array_size(content) || json_is_string(content) ? "content" : "summary";
  if (!field(item, key)) return INGOT_OK;
  json_t *text = NULL;
  TRY(read_text(item, key, &text, error));
  if (json_string_length(text)) json_object_set(assistant_turn(messages, true), "reasoning_content", text);
  json_decref(text);
  return INGOT_OK;
}

static ingot_status add_call(json_t *messages, const json_t *item, ingot_error *error) {
  TRY(require_string(item, "call_id", error));
  TRY(require_string(item, "name", error));
  TRY(require_string(item, "arguments", error));
  json_array_append_new(list_in(assistant_turn(messages, false), "tool_calls"),
                        json_pack("{sO ss s{sO sO}}", "id", field(item, "call_id"), "type", "function",
                                  "function", "name", field(item, "name"), "arguments",
                                  field(item, "arguments")));
  return INGOT_OK;
}

static ingot_status add_result(json_t *messages, const json_t *item, ingot_error *error) {
  json_t *text = NULL;
  TRY(require_string(item, "call_id", error));
  TRY(read_text(item, "output", &text, error));
  json_array_append_new(messages, json_pack("{ss sO so}", "role", "tool", "tool_call_id",
                                            field(item, "call_id"), "content", text));
  return INGOT_OK;
}

static ingot_status add_item(json_t *messages, const json_t *item, ingot_error *error) {
  const json_t *type = field(item, "type");
  if (!json_is_object(item)) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "an item must be an object");
  if (!type || is_text(type, "message")) return add_message(messages, item, error);
  if (is_text(type, "reasoning")) return add_reasoning(messages, item, error);
  if (is_text(type, "function_call")) return add_call(messages, item, error);
  if (is_text(type, "function_call_output")) return add_result(messages, item, error);
  TRY(require_string(item, "type", error));
  return ingot_fail(error, INGOT_ERROR_UNSUPPORTED, "the type \"%s\" is not supported",
                    json_string_value(type));
}

Answer translate_input(const json_t *request, json_t *messages) {
  json_t *instructions = field(request, "instructions"), *input = field(request, "input");
  if (json_string_length(instructions))
    json_array_append_new(messages, json_pack("{ss sO}", "role", "system", "content", instructions));
  if (json_is_string(input))
    json_array_append_new(messages, json_pack("{ss sO}", "role", "user", "content", input));
  else if (!json_array_size(input))
    return answer_bad_key(INGOT_ERROR_ARGUMENT, "input",
                          "\"input\" must be a string, or an array with an item");
  for (size_t i = 0; i < json_array_size(input); i++) {
    ingot_error error;
    ingot_status status = add_item(messages, json_array_get(input, i), &error);
    if (status) return answer_bad_key(status, "input", "input[%zu]: %s", i, error.message);
  }
  return (Answer){0};
}
