#include "runtime/cli/serve/queue.h"

#include "runtime/cli/cli.h"

#include <pthread.h>
#include <string.h>
#include <time.h>

enum { MAX_UNREAD = 8 << 20, WAIT_NANOSECONDS = 50 * 1000 * 1000 };

// One lock guards the queue and all of its jobs.
struct Queue {
  pthread_mutex_t lock;
  pthread_cond_t added;
  Job *first;
  QueueLoad load;
  size_t limit;
  bool is_closed;
};

// Whichever of the connection and the model's thread is last to let go frees it.
struct Job {
  Queue *queue;
  Job *next;
  Request request;
  enum { WAITING, RUNNING, FINISHED } stage;
  bool is_released, has_overflowed;
  pthread_cond_t changed;
  Progress progress; // while it waits for another turn

  unsigned status;
  char *response;
  char *stream; // bytes `start` up to `end` are unread
  size_t start, end, capacity;
};

Queue *queue_create(size_t limit) {
  Queue *queue = resize(NULL, 1, sizeof *queue);
  *queue = (Queue){.limit = limit};
  pthread_mutex_init(&queue->lock, NULL);
  pthread_cond_init(&queue->added, NULL);
  return queue;
}

void queue_free(Queue *queue) {
  pthread_cond_destroy(&queue->added);
  pthread_mutex_destroy(&queue->lock);
  free(queue);
}

void queue_close(Queue *queue) {
  pthread_mutex_lock(&queue->lock);
  queue->is_closed = true;
  pthread_cond_signal(&queue->added);
  pthread_mutex_unlock(&queue->lock);
}

bool queue_is_closed(Queue *queue) {
  pthread_mutex_lock(&queue->lock);
  bool is_closed = queue->is_closed;
  pthread_mutex_unlock(&queue->lock);
  return is_closed;
}

QueueLoad queue_load(Queue *queue) {
  pthread_mutex_lock(&queue->lock);
  QueueLoad load = queue->load;
  pthread_mutex_unlock(&queue->lock);
  return load;
}

static Job *create_job(Queue *queue, Request request) {
  Job *job = resize(NULL, 1, sizeof *job);
  *job = (Job){queue, .request = request};
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&job->changed, &attributes);
  pthread_condattr_destroy(&attributes);
  return job;
}

static void free_job(Job *job) {
  if (job->progress.state) job->progress.discard(job->progress.state);
  pthread_cond_destroy(&job->changed);
  free(job->request.body);
  free(job->response);
  free(job->stream);
  free(job);
}

// The link to a waiting job or, for NULL, the last link.
static Job **find_link(Queue *queue, const Job *job) {
  Job **link = &queue->first;
  while (*link && *link != job) link = &(*link)->next;
  return link;
}

Job *queue_add(Queue *queue, Request request) {
  pthread_mutex_lock(&queue->lock);
  bool has_room = !queue->is_closed && queue->load.running + queue->load.waiting < queue->limit;
  Job *job = has_room ? create_job(queue, request) : NULL;
  if (job) {
    *find_link(queue, NULL) = job;
    queue->load.waiting++;
    queue->load.held++;
    pthread_cond_signal(&queue->added);
  }
  pthread_mutex_unlock(&queue->lock);
  return job;
}

static bool has_news(const Job *job) { return job->stage == FINISHED || job->start < job->end; }

bool job_wait(Job *job) {
  struct timespec until;
  clock_gettime(CLOCK_MONOTONIC, &until);
  until.tv_nsec += WAIT_NANOSECONDS;
  until.tv_sec += until.tv_nsec / 1000000000;
  until.tv_nsec %= 1000000000;
  pthread_mutex_lock(&job->queue->lock);
  if (!has_news(job)) pthread_cond_timedwait(&job->changed, &job->queue->lock, &until);
  bool is_ready = has_news(job);
  pthread_mutex_unlock(&job->queue->lock);
  return is_ready;
}

char *job_take_response(Job *job, unsigned *status) {
  pthread_mutex_lock(&job->queue->lock);
  char *response = job->response;
  *status = job->status;
  job->response = NULL;
  pthread_mutex_unlock(&job->queue->lock);
  return response;
}

ssize_t job_read(Job *job, char *buffer, size_t capacity) {
  pthread_mutex_lock(&job->queue->lock);
  size_t unread = job->end - job->start, size = unread < capacity ? unread : capacity;
  bool has_ended = !unread && job->stage == FINISHED;
  memcpy(buffer, job->stream + job->start, size);
  job->start += size;
  pthread_mutex_unlock(&job->queue->lock);
  return has_ended ? -1 : (ssize_t)size;
}

void job_release(Job *job) {
  if (!job) return;
  Queue *queue = job->queue;
  pthread_mutex_lock(&queue->lock);
  job->is_released = true;
  queue->load.held--;
  if (job->stage == WAITING) {
    *find_link(queue, job) = job->next;
    queue->load.waiting--;
  }
  if (job->stage != RUNNING) free_job(job);
  pthread_mutex_unlock(&queue->lock);
}

static Job *take_job(Queue *queue, Job **link) {
  Job *job = *link;
  if (!job) return NULL;
  *link = job->next;
  queue->load.waiting--;
  queue->load.running++;
  job->stage = RUNNING;
  return job;
}

Job *queue_next(Queue *queue, RequestFilter *suits, bool wait) {
  pthread_mutex_lock(&queue->lock);
  while (wait && !queue->first && !queue->is_closed) pthread_cond_wait(&queue->added, &queue->lock);
  Job **link = &queue->first;
  while (*link && suits && !suits(&(*link)->request)) link = &(*link)->next;
  Job *job = take_job(queue, link);
  pthread_mutex_unlock(&queue->lock);
  return job;
}

const Request *job_request(const Job *job) { return &job->request; }

bool job_is_cancelled(Job *job) {
  pthread_mutex_lock(&job->queue->lock);
  bool is_cancelled = job->is_released || job->has_overflowed || job->queue->is_closed;
  pthread_mutex_unlock(&job->queue->lock);
  return is_cancelled;
}

bool job_yield(Job *job, Progress progress) {
  Queue *queue = job->queue;
  pthread_mutex_lock(&queue->lock);
  bool yields = queue->first && !job->is_released;
  if (yields) {
    *find_link(queue, NULL) = job;
    job->next = NULL;
    job->stage = WAITING;
    job->progress = progress;
    queue->load.running--;
    queue->load.waiting++;
  }
  pthread_mutex_unlock(&queue->lock);
  return yields;
}

void *job_resume(Job *job) {
  void *state = job->progress.state;
  job->progress.state = NULL;
  return state;
}

// What has been read is dropped only once it outweighs the rest, which keeps the copying linear.
static void make_room(Job *job, size_t size) {
  size_t unread = job->end - job->start;
  if (job->start > unread) {
    memcpy(job->stream, job->stream + job->start, unread);
    job->start = 0;
    job->end = unread;
  }
  if (job->end + size <= job->capacity) return;
  job->capacity = (job->end + size) * 3 / 2;
  job->stream = resize(job->stream, job->capacity, 1);
}

static void append_event(Job *job, const char *data) {
  char type[64];
  bool is_typed = sscanf(data, "{\"type\":\"%63[^\"]", type) == 1;
  size_t size = strlen(data) + sizeof type + sizeof "event: \ndata: \n\n";
  make_room(job, size);
  if (is_typed) job->end += (size_t)snprintf(job->stream + job->end, size, "event: %s\n", type);
  job->end += (size_t)snprintf(job->stream + job->end, job->capacity - job->end, "data: %s\n\n", data);
}

void job_send_event(Job *job, const char *data) {
  pthread_mutex_lock(&job->queue->lock);
  job->has_overflowed |= job->end - job->start > MAX_UNREAD;
  if (!job->has_overflowed) append_event(job, data);
  pthread_cond_signal(&job->changed);
  pthread_mutex_unlock(&job->queue->lock);
}

void job_finish(Job *job, unsigned status, char *text) {
  Queue *queue = job->queue;
  pthread_mutex_lock(&queue->lock);
  if (job->stream) {
    append_event(job, text);
    free(text);
  } else {
    job->status = status;
    job->response = text;
  }
  job->stage = FINISHED;
  queue->load.running--;
  pthread_cond_signal(&job->changed);
  if (job->is_released) free_job(job);
  pthread_mutex_unlock(&queue->lock);
}
