// What the commands print as JSON.
#pragma once

#include <jansson.h>
#include <stdint.h>

// Prints the value on one line, and releases it.
void print_json(json_t *value);
char *json_as_text(json_t *value); // likewise releases it; the caller frees the text
json_t *speculation_as_json(json_int_t drafted, json_int_t accepted, json_int_t passes);
json_t *tokens_as_json(const uint32_t *tokens, size_t count);
