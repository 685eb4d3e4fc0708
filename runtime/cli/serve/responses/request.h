// A request of the Responses API, as the chat request that means the same.
#pragma once

#include "runtime/cli/serve/answer.h"

// Sets `chat`, which the caller releases, or else returns an error. The chat request always streams.
Answer translate_request(json_t *request, json_t **chat);

// The error for a chat request's failure, in the names that the Responses API has for its keys.
Answer translate_failure(ingot_status status, const ingot_error *error, const char *param);
