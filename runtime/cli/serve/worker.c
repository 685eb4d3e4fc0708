// The thread that has the model, and runs one job at a time.
#include "runtime/cli/fields.h"
#include "runtime/cli/serve/server.h"

#include <string.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

enum { LARGE_JOB = 256 << 10 }; // bytes of request and response

// A failure's status does not tell whether the session has outlived it, but a trial does.
static void check_device(Server *server) {
  ingot_request trial;
  ingot_request_init(&trial, sizeof trial, server->pack);
  trial.prompt = &(uint32_t){0};
  trial.prompt_count = trial.max_tokens = 1;
  server->is_broken = ingot_generate(server->session, &trial, NULL, NULL, &server->breakage) != INGOT_OK;
}

// Of the clients of cancelled jobs, only those that read too slowly are there to be told.
static Answer explain_cancellation(Server *server) {
  Answer answer = check_availability(server);
  return answer.status ? answer : answer_error(408, "cancelled", "the client left, or read too slowly");
}

static Answer run_job(Server *server, Job *job) {
  Answer answer = check_availability(server);
  if (answer.status) return answer;
  answer = job_request(job)->route->work(server, job);
  if (answer.status >= 500) check_device(server);
  if (!job_is_cancelled(job)) return answer;
  json_decref(answer.body);
  free(answer.text);
  return explain_cancellation(server);
}

static void log_job(const Request *request, Answer answer) {
  const char *message = json_string_value(field(field(answer.body, "error"), "message"));
  (void)fprintf(stderr, "ingot: %s %u in %.3f s%s%s\n", request->route->path, answer.status,
                seconds_now() - request->arrival, answer.status >= 408 ? ": " : "",
                answer.status >= 408 ? message : "");
}

// JSON takes up to a hundred times its size as a tree, which glibc would keep once it is freed.
static void return_memory(void) {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void *run_worker(void *user) {
  Server *server = user;
  for (Job *job; (job = queue_next(server->queue));) {
    Answer answer = run_job(server, job);
    if (server->verbose || answer.status >= 500) log_job(job_request(job), answer);
    char *text = answer.body ? to_text(answer.body) : answer.text;
    bool was_large = job_request(job)->body_size + strlen(text) > LARGE_JOB;
    job_finish(job, answer.status, text);
    if (was_large) return_memory();
  }
  return NULL;
}
