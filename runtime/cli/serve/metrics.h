// The process's counters, and their page in Prometheus's text format. Any thread may call.
#pragma once

#include "ingot_chat.h"
#include "runtime/cli/serve/server.h"

// `route` is NULL for an unknown path.
void count_request(const Route *route, unsigned status);

// Takes each event of a task's replies. Accepts NULL.
void count_tokens(Task *task, const ingot_reply_event *event);

Answer get_metrics(Server *server, const char *path);
