#pragma once

#include "runtime/cli/serve/answer.h"

// Adds the chat messages for a request's "instructions" and "input", or returns an error.
Answer translate_input(const json_t *request, json_t *messages);
