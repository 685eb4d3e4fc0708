// The files that a job reads.
#include "compiler/base/job.h"

#include "compiler/base/path.h"
#include "runtime/common/text.h"

#include <stdlib.h>

void job_watch(Job *job, const char *path) {
  Watched file = {path};
  stamp_file(path, &file.stamp);
  PUSH(&job->arena, job->watched, file);
}

void job_add_input(Job *job, const char *path) {
  PUSH(&job->arena, job->inputs, path);
  job_watch(job, path);
}

bool job_check_inputs(const Job *job, Error *error) {
  for (size_t i = 0; i < job->watched.count; i++) {
    const Watched *file = &job->watched.items[i];
    FileStamp now;
    stamp_file(file->path, &now);
    if (!stamps_equal(now, file->stamp))
      return fail(error, "%s changed while ingotc was at work; try again when nothing is writing to it",
                  file->path);
  }
  return true;
}

bool job_has_input(const Job *job, const char *path) {
  for (size_t i = 0; i < job->inputs.count; i++)
    if (is_same_file(path, job->inputs.items[i])) return true;
  return false;
}

const char *read_text_file(Arena *arena, const char *path, Error *error) {
  size_t size;
  const char *problem;
  char *text = text_read_file(path, &size, &problem), *copy = NULL;
  if (!text)
    fail(error, "cannot read %s: %s", path, problem);
  else if (starts_with(text, LFS_POINTER_START))
    fail(error, "%s " LFS_POINTER_ADVICE, path);
  else
    copy = memcpy(NEW(arena, char, size + 1), text, size);
  free(text);
  return copy;
}

const char *job_read_text(Job *job, const char *path, Error *error) {
  job_add_input(job, path);
  return read_text_file(&job->arena, path, error);
}
