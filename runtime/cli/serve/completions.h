#pragma once

#include "runtime/cli/serve/server.h"

// Answers a request for a chat completion or, if it is raw, a text completion.
Answer complete(Server *server, Job *job, bool is_raw);
