// Builds a response from the chunks of a chat completion and, for a stream, sends the events on the way.
#pragma once

#include "runtime/cli/serve/server.h"

typedef struct Output Output;

Output *output_create(const json_t *request, Task *task);
void output_free(Output *output);

void output_add_chunk(Output *output, const json_t *chunk);

// The response, or the last event of its stream.
Answer output_finish(Output *output);

// The items so far, which the caller releases.
json_t *output_abandon(Output *output);
