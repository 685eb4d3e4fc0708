// `ingot serve`. Each connection has a thread, which only speaks HTTP. One more, the worker, has the model,
// and is also the only one to parse requests, so that many clients cannot multiply the memory that takes.
#pragma once

#include "runtime/cli/cli.h"
#include "runtime/cli/serve/answer.h"
#include "runtime/cli/serve/queue.h"

#include <stdatomic.h>

typedef struct {
  const char *name; // of the model
  const char *api_key;
  Texts origins; // whose pages may call
  Texts hosts;   // names, beside the loopback ones, that a request may be for
  bool checks_host, verbose;
  unsigned idle_seconds, connection_limit;
  json_int_t started;
  ingot_speculation speculation;

  Queue *queue;
  const ingot_pack *pack;
  ingot_session *session; // the worker's
  uint32_t context;
  atomic_bool is_broken;
  ingot_error breakage; // written once, before `is_broken`
} Server;

// Routes

// A route has `answer`, for a GET on the connection's thread, or `work`, for a POST on the worker.
typedef struct Route {
  const char *path; // ending in a slash, it matches every path that starts with it
  Answer (*answer)(Server *server, const char *path);
  Answer (*work)(Server *server, Job *job);
  bool needs_no_key;
} Route;

// NULL if there is none.
const Route *find_route(const char *path);

// The error for a server that is broken or stopping, or else no answer.
Answer check_availability(Server *server);

// Threads

// Runs a Server's jobs until its queue closes.
void *run_worker(void *user);

// Serves connections to a listening socket, which it takes over.
struct MHD_Daemon *http_start(Server *server, int listener);
void http_stop(struct MHD_Daemon *daemon);
