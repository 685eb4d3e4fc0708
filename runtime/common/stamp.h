// What the file system says about a file, which changes whenever the file is written or replaced.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
  uint64_t inode, size;
  int64_t changed_seconds, changed_nanoseconds; // the ctime, which no program can set back
} FileStamp;

// Follows links. False, with a stamp of zeros, unless there is a regular file.
static inline bool stamp_file(const char *path, FileStamp *stamp) {
  struct stat status;
  bool is_file = !stat(path, &status) && S_ISREG(status.st_mode);
  *stamp = is_file ? (FileStamp){status.st_ino, (uint64_t)status.st_size, status.st_ctim.tv_sec,
                                 status.st_ctim.tv_nsec}
                   : (FileStamp){0};
  return is_file;
}

static inline bool stamps_equal(FileStamp a, FileStamp b) { return !memcmp(&a, &b, sizeof a); }

// Whether both paths lead to one file, by any names.
static inline bool is_same_file(const char *path, const char *other_path) {
  struct stat one, other;
  return !stat(path, &one) && !stat(other_path, &other) && one.st_dev == other.st_dev &&
         one.st_ino == other.st_ino;
}
