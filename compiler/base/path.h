// Names and paths.
#pragma once

#include "compiler/base/arena.h"
#include "compiler/base/error.h"

// What a clone made without Git LFS holds in place of each large file.
#define LFS_POINTER_START "version https://git-lfs."
#define LFS_POINTER_ADVICE "is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository"

bool starts_with(const char *text, const char *prefix);
const char *lowercase(Arena *arena, const char *text);

// Ignores letter case.
bool path_ends_with(const char *path, const char *suffix);
bool path_is_yaml(const char *path);

bool path_exists(const char *path);
bool path_is_folder(const char *path);

// Creates a folder and its parents, unless they exist.
bool path_make_folder(Arena *arena, const char *path, Error *error);

// TMPDIR, or else /var/tmp, since /tmp is often in memory.
const char *path_temporary_folder(void);

// Creates a file there, named after its `purpose`. Returns its descriptor, or -1 with errno set.
int path_make_temporary(Arena *arena, const char *purpose, const char **path);

// The part after the last slash, and the part before it ("." if there is none).
const char *path_name(const char *path);
const char *path_folder(Arena *arena, const char *path);

// `path` as seen from `folder`. An absolute path stays as it is, and "~/" is the home folder.
const char *path_resolve(Arena *arena, const char *folder, const char *path);

// The absolute path with every link followed, or NULL if it leads to no file.
const char *path_real(Arena *arena, const char *path);

// Whether a relative path cannot lead out of its folder.
bool path_stays_inside(const char *path);
