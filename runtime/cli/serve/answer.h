// A whole HTTP response, and errors in OpenAI's shape.
#pragma once

#include "ingot.h"

#include <jansson.h>

typedef struct {
  unsigned status; // 0 while there is no answer
  json_t *body;    // the holder releases it
  char *text;      // in place of a body: one that is written already, or a stream's last event
} Answer;

Answer answer_error(unsigned status, const char *code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// The error for a failed call of the libraries. `param` is the key at fault, or empty.
Answer answer_failure(ingot_status status, const ingot_error *error, const char *param);

// The same, with a message of its own.
Answer answer_bad_key(ingot_status status, const char *param, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// An error's body, which it takes over, as the last of a stream's typed events.
json_t *error_event(json_t *body, uint32_t sequence_number);

// A success, with a copy of the text.
Answer answer_text(const char *text);

// The text, with ? for each byte that is not ASCII if it is not UTF-8.
json_t *lenient_string(const char *text);

// Compact JSON that the caller frees. It releases the value.
char *to_text(json_t *value);
