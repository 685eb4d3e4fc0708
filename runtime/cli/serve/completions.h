#pragma once

#include "ingot_chat.h"
#include "runtime/cli/serve/server.h"

// Answers a request for a chat completion or, if it is raw, a text completion.
extern const Generation CHAT_COMPLETION, TEXT_COMPLETION;

// A completion of the request's body, with the server's defaults.
ingot_status create_completion(const Server *server, const Request *request, bool is_raw,
                               ingot_completion **completion, ingot_completion_error *error);
