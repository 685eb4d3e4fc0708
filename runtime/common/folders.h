// The folders that the commands write to.
#pragma once

#include <limits.h>

// FOLDER/NAME.SUFFIX in Ingot's cache; the suffix brings its own dot. Dies if the path is too long.
char *cache_path_in(char path[PATH_MAX], const char *folder, const char *name, const char *suffix);

// Makes the folders that lead to the path. A failure shows when the file is opened.
void make_parents(char *path);
