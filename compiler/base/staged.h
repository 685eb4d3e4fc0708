// A file that is written as PATH.PID-N.partial, and takes its own name only when it is whole. A fatal signal
// removes it. What a kill or a power cut leaves is removed by the next writer of that path.
#pragma once

#include "compiler/base/arena.h"
#include "compiler/base/error.h"

typedef struct {
  const char *path, *partial_path;
  int descriptor;
} StagedFile;

// The arena must outlive the file.
bool staged_open(Arena *arena, const char *path, StagedFile *file, Error *error);

// Names the file and errno.
bool staged_fail(const StagedFile *file, Error *error);

// Either one ends the file, even if it fails.
bool staged_commit(const StagedFile *file, Error *error);
void staged_abandon(const StagedFile *file);
