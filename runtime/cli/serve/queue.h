// Requests on their way from the connections' threads to the one thread that has the model, and its output on
// the way back. That thread never waits for a client.
#pragma once

#include "ingot.h"

#include <sys/types.h>

typedef struct Queue Queue;
typedef struct Job Job;

typedef struct {
  const struct Route *route;
  char *body;
  size_t body_size;
  double arrival;
} Request;

// It holds `limit` jobs, running or waiting.
Queue *queue_create(size_t limit);
void queue_free(Queue *queue);

// Cancels every job, and refuses new ones.
void queue_close(Queue *queue);
bool queue_is_closed(Queue *queue);

typedef struct {
  size_t running, waiting;
  size_t held; // by connections, which may still be sending their output
} QueueLoad;

QueueLoad queue_load(Queue *queue);

// For a connection

// Takes over the request's body. Returns NULL, and leaves it, if the queue is full or closed.
Job *queue_add(Queue *queue, Request request);

// Waits a moment for output or the job's end, and returns whether there is either.
bool job_wait(Job *job);

// Takes the whole response, which the caller frees; NULL if the job streams.
char *job_take_response(Job *job, unsigned *status);

// Takes some of a stream. Returns its size, which may be 0, or -1 at the end.
ssize_t job_read(Job *job, char *buffer, size_t capacity);

// Lets go of the job, and cancels it if it has not ended. Accepts NULL.
void job_release(Job *job);

// For the model's thread

typedef bool RequestFilter(const Request *request);

// The first waiting job that `suits`, if that is given, or NULL. With `wait`, it first waits until the queue
// has some job or is closed.
Job *queue_next(Queue *queue, RequestFilter *suits, bool wait);

const Request *job_request(const Job *job);
bool job_is_cancelled(Job *job);

// What a job needs in order to go on. Any thread may `discard` it, if the client leaves.
typedef struct {
  void *state;
  void (*discard)(void *state);
} Progress;

// Sends a running job to the back of the queue. Returns false, and does nothing, if no other job waits or the
// client has left.
bool job_yield(Job *job, Progress progress);

// Takes back the state with which a job yielded. NULL if it is new.
void *job_resume(Job *job);

// Adds a server-sent event, which is named after the data's "type" if that is its first member. A job whose
// client falls too far behind is cancelled.
void job_send_event(Job *job, const char *data);

// Ends the job with `text`, which it takes over: as the whole response, or as the last event of a stream.
void job_finish(Job *job, unsigned status, char *text);
