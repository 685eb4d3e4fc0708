#include "compiler/base/output.h"

#include "compiler/base/numbers.h"
#include "compiler/base/path.h"
#include "runtime/common/staged.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool output_fail(const char *path, Error *error) {
  return fail(error, "cannot write %s: %s", path, strerror(errno));
}

bool output_check(Job *job, const char *what, const char *path, Error *error) {
  if (job_has_input(job, path))
    return fail(error, "%s would overwrite %s, which is one of its inputs", what, path);
  struct stat status;
  bool exists = !stat(path, &status);
  if (exists && !S_ISREG(status.st_mode))
    return fail(error, "cannot write %s: it is %s", path,
                S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  return (!access(path_folder(&job->arena, path), W_OK) && (!exists || !access(path, W_OK))) ||
         output_fail(path, error);
}

static bool write_staged(const StagedFile *staged, OutputWriter *write, void *user, Error *error) {
  int copy = dup(staged->descriptor);
  FILE *file = copy < 0 ? NULL : fdopen(copy, "wb");
  if (!file) return output_fail(staged->path, error);
  bool made = write(user, file, error), written = !ferror(file);
  written &= !fclose(file);
  return made && (written || output_fail(staged->path, error));
}

bool output_stream(Job *job, const char *path, OutputWriter *write, void *user, Error *error) {
  StagedFile staged;
  if (!staged_open(&staged, path, FILE_SHARED)) return output_fail(path, error);
  if (write_staged(&staged, write, user, error) && job_check_inputs(job, error))
    return staged_commit(&staged) || output_fail(path, error);
  staged_abandon(&staged);
  return false;
}

void output_safetensors_header(FILE *file, const json_t *header) {
  uint64_t size = json_dumpb(header, NULL, 0, JSON_COMPACT), padded = round_up_64(size, 8);
  fwrite(&padded, sizeof padded, 1, file);
  json_dumpf(header, file, JSON_COMPACT);
  fprintf(file, "%*s", (int)(padded - size), "");
}

typedef struct {
  const void *data;
  size_t size;
  const json_t *header; // or NULL
} Contents;

static bool write_contents(void *user, FILE *file, Error *error) {
  (void)error;
  const Contents *contents = user;
  if (contents->header) output_safetensors_header(file, contents->header);
  if (contents->size) fwrite(contents->data, contents->size, 1, file);
  return true;
}

bool output_write(Job *job, const char *path, const void *data, size_t size, Error *error) {
  return output_stream(job, path, write_contents, &(Contents){data, size}, error);
}

bool output_write_safetensors(Job *job, const char *path, const json_t *header, Bytes data, Error *error) {
  return output_stream(job, path, write_contents, &(Contents){data.items, data.count, header}, error);
}
