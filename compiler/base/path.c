#define _XOPEN_SOURCE 700 // NOLINT(bugprone-reserved-identifier): for realpath

#include "compiler/base/path.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

bool starts_with(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

const char *lowercase(Arena *arena, const char *text) {
  char *copy = arena_format(arena, "%s", text);
  for (char *at = copy; *at; at++) *at = (char)tolower((unsigned char)*at);
  return copy;
}

bool path_ends_with(const char *path, const char *suffix) {
  size_t size = strlen(path), suffix_size = strlen(suffix);
  return size >= suffix_size && !strcasecmp(path + size - suffix_size, suffix);
}

bool path_is_yaml(const char *path) { return path_ends_with(path, ".yaml") || path_ends_with(path, ".yml"); }

bool path_exists(const char *path) {
  struct stat status;
  return !stat(path, &status);
}

bool path_is_folder(const char *path) {
  struct stat status;
  return !stat(path, &status) && S_ISDIR(status.st_mode);
}

bool path_make_folder(Arena *arena, const char *path, Error *error) {
  if (path_is_folder(path)) return true;
  const char *parent = path_folder(arena, path);
  if (strcmp(parent, path) && !path_make_folder(arena, parent, error)) return false;
  if (!mkdir(path, 0777)) return true;
  int cause = errno;
  return path_is_folder(path) || fail(error, "cannot create the folder %s: %s", path, strerror(cause));
}

const char *path_temporary_folder(void) {
  const char *folder = getenv("TMPDIR");
  if (folder && *folder) return folder;
  return access("/var/tmp", W_OK) ? "/tmp" : "/var/tmp";
}

int path_make_temporary(Arena *arena, const char *purpose, const char **path) {
  char *name = arena_format(arena, "%s/ingot-%s-XXXXXX", path_temporary_folder(), purpose);
  *path = name;
  return mkstemp(name);
}

const char *path_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

const char *path_folder(Arena *arena, const char *path) {
  const char *slash = strrchr(path, '/');
  if (!slash) return ".";
  return slash == path ? "/" : arena_format(arena, "%.*s", (int)(slash - path), path);
}

const char *path_resolve(Arena *arena, const char *folder, const char *path) {
  const char *home = getenv("HOME");
  if (home && starts_with(path, "~/")) return arena_format(arena, "%s%s", home, path + 1);
  if (path[0] == '/' || !strcmp(folder, ".")) return path;
  return arena_format(arena, "%s%s%s", folder, path_ends_with(folder, "/") ? "" : "/", path);
}

const char *path_real(Arena *arena, const char *path) {
  char *real = realpath(path, NULL);
  const char *copy = real ? arena_format(arena, "%s", real) : NULL;
  free(real);
  return copy;
}

bool path_stays_inside(const char *path) {
  if (!path[0] || path[0] == '/' || path[0] == '~' || !strcmp(path, "..")) return false;
  return !starts_with(path, "../") && !strstr(path, "/../") && !path_ends_with(path, "/..");
}
