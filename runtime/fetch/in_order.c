// One request for the rest of a file. What is on disk is always its beginning.
#include "partial.h"

#include "runtime/embedded/core/base.h"

#include <errno.h>

typedef struct {
  Partial *partial;
  int write_error; // an errno
  bool too_long;
} Stream;

static bool store(void *user, uint64_t offset, const void *data, size_t size) {
  Stream *stream = user;
  Partial *partial = stream->partial;
  stream->too_long = offset + size > partial->file->size;
  if (stream->too_long) return false;
  if ((offset != partial->size && !partial_resize(partial, 0)) ||
      !partial_write(partial, offset, data, size)) {
    stream->write_error = errno;
    return false;
  }
  partial->size += size;
  const FetchClient *client = partial->client;
  if (client->progress) client->progress(client->user, partial->size, partial->file->size);
  return true;
}

static ingot_status attempt(Stream *stream, FetchRequest *request, ingot_error *error) {
  Partial *partial = stream->partial;
  const FetchFile *file = partial->file;
  bool may_resume = file->hash[0] && partial->size <= file->size;
  if (!may_resume && !partial_resize(partial, 0)) return partial_fail(partial, errno, error);
  request->offset = partial->size;
  ingot_status status = fetch_request(partial->client, request, error);
  if (stream->write_error) return partial_fail(partial, stream->write_error, error);
  if (stream->too_long) {
    partial_resize(partial, 0);
    return fetch_fail_on_size(file->url, FETCH_UNKNOWN_SIZE, file->size, error);
  }
  if (status) return status;
  long answer = request->info.status;
  if (answer != 200 && answer != 206) {
    request->transient = answer == 416 && partial_resize(partial, 0); // the range was refused: start over
    return fetch_fail_on_answer(request, error);
  }
  if (file->size == FETCH_UNKNOWN_SIZE || partial->size == file->size) return INGOT_OK;
  request->transient = true;
  return fetch_fail_on_size(file->url, partial->size, file->size, error);
}

ingot_status partial_fill_in_order(Partial *partial, ingot_error *error) {
  if (partial->size == partial->file->size) return INGOT_OK;
  Stream stream = {partial};
  FetchRequest request = {.url = partial->file->url, .write = store, .user = &stream};
  uint64_t furthest = partial->size;
  for (unsigned failures = 1;; failures++) {
    ingot_status status = attempt(&stream, &request, error);
    if (partial->size > furthest) {
      furthest = partial->size;
      failures = 1;
    }
    if (!status || !fetch_should_retry(partial->client, &request, failures)) return status;
  }
}
