#include "digest.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool fetch_is_hex(const char *text, unsigned digits) {
  return text && strlen(text) == digits && strspn(text, "0123456789abcdef") == digits;
}

bool fetch_digest(int descriptor, uint64_t offset, uint64_t size, unsigned digits, FetchHash hash) {
  const struct nettle_hash *method = digits == FETCH_GIT_DIGITS ? &nettle_sha1 : &nettle_sha256;
  union {
    struct sha1_ctx sha1;
    struct sha256_ctx sha256;
  } context;
  method->init(&context);
  uint8_t block[1 << 16];
  if (digits == FETCH_GIT_DIGITS)
    method->update(&context, (size_t)snprintf((char *)block, sizeof block, "blob %" PRIu64, size) + 1, block);
  for (uint64_t end = offset + size; offset < end;) {
    size_t wanted = end - offset < sizeof block ? (size_t)(end - offset) : sizeof block;
    ssize_t count = pread(descriptor, block, wanted, (off_t)offset);
    if (!count) errno = EIO; // the file has shrunk
    if (count <= 0) return false;
    method->update(&context, (size_t)count, block);
    offset += (uint64_t)count;
  }
  method->digest(&context, method->digest_size, block);
  memset(hash, 0, sizeof(FetchHash));
  base16_encode_update(hash, method->digest_size, block);
  return true;
}

static bool digest_file(const char *path, unsigned digits, FetchHash hash) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return false;
  struct stat status;
  bool hashed =
      !fstat(descriptor, &status) && fetch_digest(descriptor, 0, (uint64_t)status.st_size, digits, hash);
  close(descriptor);
  return hashed;
}

bool fetch_digest_file(const char *path, FetchHash hash) {
  return digest_file(path, FETCH_SHA256_DIGITS, hash);
}

bool fetch_file_has_hash(const char *path, const char *hash) {
  FetchHash actual;
  return digest_file(path, (unsigned)strlen(hash), actual) && !strcmp(actual, hash);
}
