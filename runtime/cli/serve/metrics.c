#include "runtime/cli/serve/metrics.h"

#include "runtime/embedded/core/macros.h"

#include <inttypes.h>
#include <pthread.h>

static const double BOUNDS[] = {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60}; // seconds

enum { BUCKETS = COUNT_OF(BOUNDS), MAX_SERIES = 256 }; // more than routes times statuses

typedef struct {
  const Route *route;
  unsigned status;
  uint64_t count;
} Series;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
  Series requests[MAX_SERIES]; // up to the first with no count
  uint64_t prompt_tokens, cached_tokens, generated_tokens;
  uint64_t waits, waits_within[BUCKETS]; // for a first token
  double waited_seconds;
} totals;

void count_request(const Route *route, unsigned status) {
  pthread_mutex_lock(&lock);
  for (Series *series = totals.requests; series < totals.requests + MAX_SERIES; series++) {
    if (series->count && (series->route != route || series->status != status)) continue;
    *series = (Series){route, status, series->count + 1};
    break;
  }
  pthread_mutex_unlock(&lock);
}

static void count_first_token(const ingot_event *token, double seconds) {
  totals.prompt_tokens += token->prompt_count;
  totals.cached_tokens += token->prompt_cached;
  totals.waits++;
  totals.waited_seconds += seconds;
  for (size_t i = 0; i < BUCKETS; i++) totals.waits_within[i] += seconds <= BOUNDS[i];
}

void count_tokens(Task *task, const ingot_reply_event *event) {
  if (!event || event->type != INGOT_REPLY_TOKEN) return;
  pthread_mutex_lock(&lock);
  if (!task->has_tokens) count_first_token(event->source, seconds_now() - job_request(task->job)->arrival);
  totals.generated_tokens++;
  pthread_mutex_unlock(&lock);
  task->has_tokens = true;
}

static void describe(FILE *page, const char *name, const char *type, const char *help) {
  (void)fprintf(page, "# HELP ingot_%s %s\n# TYPE ingot_%s %s\n", name, help, name, type);
}

static void write_value(FILE *page, const char *name, const char *type, const char *help, uint64_t value) {
  describe(page, name, type, help);
  (void)fprintf(page, "ingot_%s %" PRIu64 "\n", name, value);
}

static void write_requests(FILE *page) {
  describe(page, "requests_total", "counter", "Requests that were answered.");
  for (const Series *series = totals.requests; series < totals.requests + MAX_SERIES && series->count;
       series++)
    (void)fprintf(page, "ingot_requests_total{route=\"%s\",status=\"%u\"} %" PRIu64 "\n",
                  series->route ? series->route->path : "other", series->status, series->count);
}

static void write_waits(FILE *page) {
  const char *name = "time_to_first_token_seconds";
  describe(page, name, "histogram", "From a request's arrival to its first token.");
  for (size_t i = 0; i < BUCKETS; i++)
    (void)fprintf(page, "ingot_%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, BOUNDS[i], totals.waits_within[i]);
  (void)fprintf(page, "ingot_%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, totals.waits);
  (void)fprintf(page, "ingot_%s_sum %f\ningot_%s_count %" PRIu64 "\n", name, totals.waited_seconds, name,
                totals.waits);
}

Answer get_metrics(Server *server, const char *path) {
  (void)path;
  Answer answer = {200};
  size_t size;
  FILE *page = open_memstream(&answer.text, &size);
  if (!page) die(EXIT_FAILURE, "out of memory");
  QueueLoad load = queue_load(server->queue);
  write_value(page, "requests_running", "gauge", "Requests that have a slot.", load.running);
  write_value(page, "requests_waiting", "gauge", "Requests in the queue.", load.waiting);
  write_value(page, "slots", "gauge", "How many requests can run at once.", server->slots);
  pthread_mutex_lock(&lock);
  write_requests(page);
  write_value(page, "prompt_tokens_total", "counter", "Tokens of prompts.", totals.prompt_tokens);
  write_value(page, "cached_tokens_total", "counter", "Tokens of prompts that were cached.",
              totals.cached_tokens);
  write_value(page, "generated_tokens_total", "counter", "Tokens of replies.", totals.generated_tokens);
  write_waits(page);
  pthread_mutex_unlock(&lock);
  if (fclose(page) != 0) die(EXIT_FAILURE, "out of memory");
  return answer;
}
