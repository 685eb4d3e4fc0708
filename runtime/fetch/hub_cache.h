// The cache of a repository holds refs/REVISION (a commit), blobs/HASH, snapshots/COMMIT/NAME (a link to a
// blob) and .no_exist/COMMIT/NAME (a file known to be absent). Ingot adds .listings/COMMIT.json,
// .checked/INODE (the stamp that a file had when its hash was right) and .replaced/HASH (a small file whose
// hash was wrong).
#pragma once

#include "hub.h"

typedef char Path[FETCH_PATH_SIZE];

char *hub_path(Path path, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Both give the first word of a text. The second leaves `word` alone if there is no such file.
void hub_copy_word(char *word, size_t capacity, const char *text);
void hub_read_word(const char *path, char *word, size_t capacity);

// For the cache's bookkeeping, which a read-only cache can do without.
void hub_try_to_write(Path path, const char *text);

bool hub_is_hash(const char *text);

// A file that was checked need not be hashed again until it changes. `folder` is the repository's.
bool hub_was_checked(const char *folder, const char *path);
void hub_mark_checked(const char *folder, const char *path);
