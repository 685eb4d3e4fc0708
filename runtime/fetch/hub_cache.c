#include "hub_cache.h"

#include "runtime/common/folders.h"
#include "runtime/common/staged.h"
#include "runtime/common/stamp.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

char *hub_path(Path path, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(path, FETCH_PATH_SIZE, format, arguments);
  va_end(arguments);
  return path;
}

void hub_copy_word(char *word, size_t capacity, const char *text) {
  text += strspn(text, " \t\r\n");
  snprintf(word, capacity, "%.*s", (int)strcspn(text, " \t\r\n"), text);
}

void hub_read_word(const char *path, char *word, size_t capacity) {
  char line[1024];
  FILE *file = fopen(path, "r");
  if (!file) return;
  if (fgets(line, sizeof line, file)) hub_copy_word(word, capacity, line);
  fclose(file);
}

void hub_try_to_write(Path path, const char *text) {
  make_parents(path);
  replace_file(path, text, strlen(text), FILE_SHARED);
}

bool hub_is_hash(const char *text) {
  return fetch_is_hex(text, FETCH_SHA256_DIGITS) || fetch_is_hex(text, FETCH_GIT_DIGITS);
}

bool fetch_hub_cached_hash(const char *path, FetchHash hash) {
  Path target = "";
  if (readlink(path, target, sizeof target - 1) < 0) hub_path(target, "%s", path);
  const char *name = strrchr(target, '/');
  hash[0] = '\0';
  if (name && name - target >= 5 && !strncmp(name - 5, "blobs", 5) && hub_is_hash(name + 1))
    memcpy(hash, name + 1, strlen(name));
  return hash[0];
}

typedef struct {
  Path path;
  char text[64];
} CheckRecord;

static CheckRecord record_of(const char *folder, const char *path) {
  FileStamp stamp;
  stamp_file(path, &stamp);
  CheckRecord record;
  hub_path(record.path, "%s/.checked/%" PRIu64, folder, stamp.inode);
  snprintf(record.text, sizeof record.text, "%" PRIu64 "@%" PRId64 ".%09" PRId64, stamp.size,
           stamp.changed_seconds, stamp.changed_nanoseconds);
  return record;
}

bool hub_was_checked(const char *folder, const char *path) {
  CheckRecord record = record_of(folder, path);
  char found[sizeof record.text] = "";
  hub_read_word(record.path, found, sizeof found);
  return !strcmp(found, record.text);
}

void hub_mark_checked(const char *folder, const char *path) {
  CheckRecord record = record_of(folder, path);
  hub_try_to_write(record.path, record.text);
}

bool fetch_hub_is_sound(const char *folder, const char *path, const char *hash) {
  if (hub_was_checked(folder, path)) return true;
  CheckRecord record = record_of(folder, path); // first, so that a change during the hashing voids it
  if (!fetch_file_has_hash(path, hash)) return false;
  hub_try_to_write(record.path, record.text);
  return true;
}
