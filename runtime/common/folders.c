#include "runtime/common/folders.h"

#include "runtime/common/program.h"
#include "runtime/embedded/core/macros.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

char *cache_path_in(char path[PATH_MAX], const char *folder, const char *name, const char *suffix) {
  static const char *const ROOTS[][2] = {
      {"INGOT_CACHE", ""}, {"XDG_CACHE_HOME", "/ingot"}, {"HOME", "/.cache/ingot"}};
  const char *root = ".cache", *below = "/ingot";
  for (size_t i = 0; i < COUNT_OF(ROOTS); i++) {
    const char *value = getenv(ROOTS[i][0]);
    if (!value || !value[0]) continue;
    root = value;
    below = ROOTS[i][1];
    break;
  }
  if (snprintf(path, PATH_MAX, "%s%s/%s/%s%s", root, below, folder, name, suffix) >= PATH_MAX)
    die(EXIT_FAILURE, "%.60s... is too long", path);
  return path;
}

void make_parents(char *path) {
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    mkdir(path, 0777);
    *slash = '/';
  }
}
