#pragma once

#include "runtime/cli/serve/server.h"

// Answers a request of OpenAI's Responses API, without storing anything.
extern const Generation RESPONSE;
