#pragma once

#include "runtime/cli/serve/server.h"

// Answers a request for a chat completion or, if it is raw, a text completion.
extern const Generation CHAT_COMPLETION, TEXT_COMPLETION;
