#include "runtime/cli/serve/answer.h"

#include "runtime/cli/cli.h"

#include <stdarg.h>
#include <string.h>

enum { MESSAGE_SIZE = 1024 };

json_t *lenient_string(const char *text) {
  json_t *string = json_string(text);
  if (string) return string;
  char ascii[MESSAGE_SIZE] = {0};
  for (size_t i = 0; text[i] && i < sizeof ascii - 1; i++) ascii[i] = text[i] & 0x80 ? '?' : text[i];
  return json_string(ascii);
}

static const char *error_type(unsigned status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 429) return "rate_limit_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
}

Answer answer_error(unsigned status, const char *code, const char *format, ...) {
  char message[MESSAGE_SIZE];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  return (Answer){status, json_pack("{s{so ss sn ss}}", "error", "message", lenient_string(message), "type",
                                    error_type(status), "param", "code", code)};
}

static Answer failure_for(ingot_status status, const char *message) {
  switch (status) {
  case INGOT_ERROR_ARGUMENT: return answer_error(400, "invalid_request", "%s", message);
  case INGOT_ERROR_UNSUPPORTED: return answer_error(400, "unsupported_parameter", "%s", message);
  case INGOT_ERROR_CONTEXT: return answer_error(400, "context_length_exceeded", "%s", message);
  case INGOT_ERROR_REPLY: return answer_error(422, "invalid_reply", "%s", message);
  case INGOT_ERROR_CANCELLED: return answer_error(408, "cancelled", "%s", message);
  case INGOT_ERROR_DEVICE_LOST: return answer_error(503, "device_lost", "%s", message);
  default: return answer_error(500, "internal_error", "%s", message);
  }
}

Answer answer_failure(ingot_status status, const ingot_error *error, const char *param) {
  Answer answer = failure_for(status, error->message);
  if (*param && answer.status == 400)
    json_object_set_new(json_object_get(answer.body, "error"), "param", lenient_string(param));
  return answer;
}

Answer answer_bad_key(ingot_status status, const char *param, const char *format, ...) {
  ingot_error error;
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(error.message, sizeof error.message, format, arguments);
  va_end(arguments);
  return answer_failure(status, &error, param);
}

// The event's type has the error's members at the top, but OpenAI's clients raise only for a nested error.
json_t *error_event(json_t *body, uint32_t sequence_number) {
  json_t *error = json_object_get(body, "error");
  json_t *event =
      json_pack("{ss sI sO sO sO sO}", "type", "error", "sequence_number", (json_int_t)sequence_number,
                "code", json_object_get(error, "code"), "message", json_object_get(error, "message"), "param",
                json_object_get(error, "param"), "error", error);
  json_decref(body);
  return event;
}

Answer answer_text(const char *text) {
  size_t size = strlen(text) + 1;
  return (Answer){200, .text = memcpy(resize(NULL, size, 1), text, size)};
}

char *to_text(json_t *value) {
  char *text = json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(7));
  if (!text) die(EXIT_FAILURE, "out of memory");
  json_decref(value);
  return text;
}
