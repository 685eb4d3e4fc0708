// A file that is written as PATH.PID-N.partial, and takes its own name only when it is whole. A fatal signal
// removes it. What a kill or a power cut leaves is removed by the next writer of that path.
//
// A function that fails sets errno.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

// Modes, before the umask.
enum { FILE_SHARED = 0666, FILE_PRIVATE = 0600 };

typedef struct {
  char path[PATH_MAX], partial_path[PATH_MAX];
  int descriptor;
} StagedFile;

// The file must not move while it is open.
bool staged_open(StagedFile *file, const char *path, unsigned mode);

// Either one ends the file, even if it fails.
bool staged_commit(const StagedFile *file);
void staged_abandon(const StagedFile *file);

// Writes the whole file, or leaves it as it was.
bool replace_file(const char *path, const void *data, size_t size, unsigned mode);
