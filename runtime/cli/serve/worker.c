// The thread that has the model. It runs a job on each session of the batch, and takes turns between them.
#include "runtime/cli/fields.h"
#include "runtime/cli/serve/embeddings.h"

#include <string.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

enum { LARGE_JOB = 256 << 10 }; // bytes of request and response
enum { EVENTS_IN_A_TURN = 16 };

static void note_breakage(Server *server, const ingot_error *error) {
  if (server->is_broken) return;
  server->breakage = *error;
  server->is_broken = true;
}

// A failure's status does not tell whether the session has outlived it, but a trial does.
static void check_device(Server *server, ingot_session *session) {
  if (ingot_pack_describe(server->pack)->embedding_size) {
    ingot_error cause;
    if (try_embedding(session, &cause)) note_breakage(server, &cause);
    return;
  }
  ingot_request trial;
  ingot_request_init(&trial, sizeof trial, server->pack);
  trial.prompt = &(uint32_t){0};
  trial.prompt_count = trial.max_tokens = 1;
  ingot_error error;
  if (ingot_generate(session, &trial, NULL, NULL, &error) != INGOT_OK) note_breakage(server, &error);
}

// Of the clients of cancelled jobs, only those that read too slowly are there to be told.
static Answer explain_cancellation(Server *server) {
  Answer answer = check_availability(server);
  return answer.status ? answer : answer_error(408, "cancelled", "the client left, or read too slowly");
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

// A cancelled reply ends at its next poll, and its slot keeps what it has read.
static void end_reply(ingot_session *session) {
  const ingot_event *event;
  ingot_session_cancel(session);
  ingot_session_poll(session, false, &event, NULL);
}

static void finish_task(Server *server, Task *task, Answer answer) {
  if (task->leader) task = task->leader;
  for (Task *helper = server->tasks; helper < server->tasks + server->slots; helper++) {
    if (helper->leader != task) continue;
    end_reply(helper->session);
    *helper = (Task){helper->session};
  }
  Job *job = task->job;
  uint32_t typed_events = task->typed_events;
  end_reply(task->session);
  if (task->state) job_request(job)->route->generation->end(task);
  *task = (Task){task->session};
  if (answer.status >= 500 && !server->is_broken && !job_is_cancelled(job))
    check_device(server, task->session);
  if (job_is_cancelled(job)) {
    json_decref(answer.body);
    free(answer.text);
    answer = explain_cancellation(server);
  }
  if (server->verbose || answer.status >= 500) log_job(job_request(job), answer);
  if (typed_events && answer.body) answer.body = error_event(answer.body, typed_events);
  char *text = answer.body ? to_text(answer.body) : answer.text;
  bool was_large = job_request(job)->body_size + strlen(text) > LARGE_JOB;
  job_finish(job, answer.status, text);
  if (was_large) return_memory();
}

static void start_task(Server *server, Task *task, Job *job) {
  const Route *route = job_request(job)->route;
  task->job = job;
  server->session = task->session;
  Answer answer = check_availability(server);
  if (!answer.status)
    answer = route->work ? route->work(server, job) : route->generation->begin(server, task);
  if (answer.status) finish_task(server, task, answer);
}

static size_t count_busy(const Server *server) {
  size_t busy = 0;
  for (size_t i = 0; i < server->slots; i++) busy += server->tasks[i].job != NULL;
  return busy;
}

static bool wants_help(const Task *task) {
  const Generation *generation =
      task->state && !task->leader ? job_request(task->job)->route->generation : NULL;
  return generation && generation->wants_help && generation->wants_help(task);
}

static size_t count_helpers(const Server *server, const Task *leader) {
  size_t helpers = 0;
  for (size_t i = 0; i < server->slots; i++) helpers += server->tasks[i].leader == leader;
  return helpers;
}

// Between choices, the state uses no session, so this is safe on any thread.
static void discard_task(void *saved) {
  Task *task = saved;
  job_request(task->job)->route->generation->end(task);
  free(task);
}

// Between its choices, a job lets those that wait go first. A large one does not, or the queue could multiply
// the memory that it takes once parsed.
static void offer_slot(Server *server, Task *task) {
  if (!wants_help(task) || count_helpers(server, task) || count_busy(server) < server->slots ||
      job_request(task->job)->body_size > LARGE_JOB)
    return;
  Task *saved = resize(NULL, 1, sizeof *saved);
  *saved = *task;
  if (job_yield(task->job, (Progress){saved, discard_task}))
    *task = (Task){task->session};
  else
    free(saved);
}

static void resume_task(Task *task, Task *saved) {
  saved->session = task->session;
  *task = *saved;
  free(saved);
}

// Returns whether it has to wait for the GPU.
static bool take_turn(Server *server, Task *task) {
  for (int events = 0; task->job && events < EVENTS_IN_A_TURN; events++) {
    Answer answer = {0};
    if (server->is_broken || job_is_cancelled(task->job))
      answer = explain_cancellation(server);
    else if (!job_request(task->job)->route->generation->advance(task, &answer))
      return true;
    if (answer.status)
      finish_task(server, task, answer);
    else if (task->leader && task->has_ended_choice)
      *task = (Task){task->session};
    else if (task->has_ended_choice)
      offer_slot(server, task);
  }
  return false;
}

// Returns whether all have to wait for the GPU.
static bool take_all_turns(Server *server) {
  bool all_wait = true;
  for (Task *task = server->tasks; task < server->tasks + server->slots; task++)
    if (task->state) all_wait &= take_turn(server, task);
  return all_wait;
}

static void step_batch(Server *server, bool wait) {
  ingot_error error;
  if (ingot_batch_step(server->batch, wait, &error) != INGOT_OK) note_breakage(server, &error);
}

// Returns false once the queue is closed and there is nothing left to do.
static bool admit_jobs(Server *server, RequestFilter *suits) {
  for (Task *task = server->tasks; task < server->tasks + server->slots; task++) {
    if (task->job) continue;
    bool is_busy = count_busy(server);
    Job *job = queue_next(server->queue, suits, !is_busy);
    if (!job) return is_busy;
    Task *saved = job_resume(job);
    if (saved)
      resume_task(task, saved);
    else
      start_task(server, task, job);
  }
  return true;
}

static bool is_generation(const Request *request) { return request->route->generation; }

// The first step collects what has finished. Other work has to wait, since it would hold this work up.
void take_turns(Server *server) {
  step_batch(server, false);
  admit_jobs(server, is_generation);
  take_all_turns(server);
  step_batch(server, false);
}

// Of the tasks that have choices waiting, the one with the fewest helpers, or NULL.
static Task *find_neediest(const Server *server) {
  Task *neediest = NULL;
  for (Task *task = server->tasks; task < server->tasks + server->slots; task++)
    if (wants_help(task) && (!neediest || count_helpers(server, task) < count_helpers(server, neediest)))
      neediest = task;
  return neediest;
}

// Further choices leave half of the slots to other clients, and to the conversations that are cached there.
static void spread_choices(Server *server) {
  for (Task *task = server->tasks; task < server->tasks + server->slots; task++) {
    if (task->job) continue;
    Task *leader = find_neediest(server);
    if (!leader || count_busy(server) >= server->slots / 2) return;
    *task = (Task){task->session, leader->job, leader, leader->state, .has_tokens = true};
    take_turn(server, task);
  }
}

void *run_worker(void *user) {
  Server *server = user;
  server->tasks = resize(NULL, server->slots, sizeof *server->tasks);
  for (size_t i = 0; i < server->slots; i++) server->tasks[i] = (Task){ingot_batch_session(server->batch, i)};
  while (admit_jobs(server, NULL)) {
    bool all_wait = take_all_turns(server);
    spread_choices(server);
    step_batch(server, all_wait);
  }
  free(server->tasks);
  return NULL;
}
