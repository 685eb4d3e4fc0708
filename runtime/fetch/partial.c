#include "partial.h"

#include "runtime/common/lock.h"
#include "runtime/embedded/core/base.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

ingot_status partial_fail(const Partial *partial, int cause, ingot_error *error) {
  return ingot_fail(error, INGOT_ERROR_IO, "cannot write %s: %s", partial->path, strerror(cause));
}

ingot_status partial_open(Partial *partial, ingot_error *error) {
  partial->descriptor = -1;
  if (snprintf(partial->path, sizeof partial->path, "%s" FETCH_PARTIAL_SUFFIX, partial->file->path) >=
      FETCH_PATH_SIZE)
    return partial_fail(partial, ENAMETOOLONG, error);
  partial->descriptor = open_locked(partial->path);
  struct stat status;
  if (partial->descriptor < 0 || fstat(partial->descriptor, &status))
    return partial_fail(partial, errno, error);
  partial->size = (uint64_t)status.st_size;
  return INGOT_OK;
}

bool partial_resize(Partial *partial, uint64_t size) {
  if (ftruncate(partial->descriptor, (off_t)size)) return false;
  partial->size = size;
  return true;
}

bool partial_write(const Partial *partial, uint64_t offset, const void *data, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t count =
        pwrite(partial->descriptor, (const char *)data + done, size - done, (off_t)(offset + done));
    if (count <= 0) return false;
    done += (size_t)count;
  }
  return true;
}

ingot_status partial_verify(const Partial *partial, FetchPiece part, const char *url, ingot_error *error) {
  unsigned digits = part.hash ? (unsigned)strlen(part.hash) : 0;
  if (!digits) return INGOT_OK;
  FetchHash actual;
  if (!fetch_digest(partial->descriptor, part.offset, part.size, digits, actual))
    return ingot_fail(error, INGOT_ERROR_IO, "cannot read %s: %s", partial->path, strerror(errno));
  if (!strcmp(actual, part.hash)) return INGOT_OK;
  return ingot_fail(error, INGOT_ERROR_IO, "%s: the download is damaged: %s %s is %s, not %s",
                    fetch_public(url).text, part.size < partial->size ? "a piece's" : "its",
                    digits == FETCH_GIT_DIGITS ? "Git hash" : "SHA-256", actual, part.hash);
}
