#include "compiler/base/job.h"

void job_free(Job *job) {
  for (size_t i = 0; i < job->values.count; i++) json_decref(job->values.items[i]);
  arena_free(&job->arena);
}

void job_note(const Job *job, const char *message) { job->reporter.note(job->reporter.user, message); }

void job_count(const Job *job, const char *label, uint64_t done, uint64_t total, const char *unit) {
  if (job->reporter.count && total) job->reporter.count(job->reporter.user, label, done, total, unit);
}

json_t *job_keep(Job *job, json_t *value) {
  PUSH(&job->arena, job->values, value);
  return value;
}
