// JSON that belongs to a job.
#include "compiler/base/job.h"

json_t *job_parse_json(Job *job, const char *name, const char *text, size_t flags, Error *error) {
  json_error_t problem;
  json_t *value = json_loads(text, flags, &problem);
  // Python writes integers of any size: tokenizers give their "no limit" as 10^30.
  if (!value && json_error_code(&problem) == json_error_numeric_overflow)
    value = json_loads(text, flags | JSON_DECODE_INT_AS_REAL, &problem);
  job_keep(job, value);
  if (json_is_object(value)) return value;
  if (value)
    fail(error, "%s:1: expected a JSON object", name);
  else
    fail(error, "%s:%d: invalid JSON: %s", name, problem.line, problem.text);
  return NULL;
}

json_t *job_read_json(Job *job, const char *path, Error *error) {
  const char *text = job_read_text(job, path, error);
  return text ? job_parse_json(job, path, text, 0, error) : NULL;
}

const char *job_dump_json(Job *job, const json_t *value, size_t flags) {
  flags |= JSON_COMPACT | JSON_ENCODE_ANY;
  size_t size = json_dumpb(value, NULL, 0, flags);
  char *text = NEW(&job->arena, char, size + 1);
  json_dumpb(value, text, size, flags);
  return text;
}
