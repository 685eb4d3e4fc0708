#include "compiler/weights/bounds.h"

#include "compiler/base/path.h"
#include "runtime/fetch/hub.h"

#define SNAPSHOTS "/snapshots/"

// Such as .git/config, which may hold a token. git-annex keeps the real files in .git/annex, and Kubernetes
// in folders that start with two dots.
static bool is_hidden(const char *relative) {
  if (starts_with(relative, ".git/annex/objects/")) return false;
  for (const char *name = relative; name; name = strchr(name, '/')) {
    name += name != relative;
    if (name[0] == '.' && name[1] != '.') return true;
  }
  return false;
}

// The models--ORG--NAME that a folder is a snapshot of, or NULL.
static const char *cached_repository(Arena *arena, const char *folder) {
  for (const char *at = folder; (at = strstr(at, SNAPSHOTS)); at++) {
    const char *repository = arena_format(arena, "%.*s", (int)(at - folder), folder);
    if (starts_with(path_name(repository), "models--")) return repository;
  }
  return NULL;
}

// A blob may itself be a link, to the store that all repositories share.
static bool is_blob(Arena *arena, const char *repository, const char *real) {
  const char *name = path_name(real), *cache = path_folder(arena, repository);
  return (fetch_is_hex(name, FETCH_SHA256_DIGITS) || fetch_is_hex(name, FETCH_GIT_DIGITS)) &&
         (!strcmp(real, arena_format(arena, "%s/blobs/%s", repository, name)) ||
          !strcmp(real, arena_format(arena, "%s/blobs/%.2s/%s", cache, name, name)));
}

static bool check_blob(const char *repository, const char *path, Error *error) {
  FetchHash hash;
  return !fetch_hub_cached_hash(path, hash) || fetch_hub_is_sound(repository, path, hash) ||
         fail(error,
              "%s is damaged or was edited in the Hugging Face cache; name the model as hf:ORG/NAME to "
              "download it again, or compile a copy made with `cp -rL`",
              path);
}

bool check_in_bounds(Job *job, const char *folder, const char *path, Error *error) {
  Arena *arena = &job->arena;
  if (!path_exists(path)) return true;
  const char *real_folder = path_real(arena, folder), *real = path_real(arena, path);
  if (!real_folder || !real)
    return job->follows_links || fail(error, "%s does not lead to a file in %s", path, folder);
  const char *top = path_resolve(arena, real_folder, "");
  const char *repository = cached_repository(arena, top);
  if (repository && is_blob(arena, repository, real)) return check_blob(repository, path, error);
  bool is_inside = starts_with(real, top);
  if (job->follows_links || !strcmp(real, real_folder) || (is_inside && !is_hidden(real + strlen(top))))
    return true;
  return fail(error,
              "%s leads to %s, which is %s %s; if it is meant to go into the pack, pass --follow-links", path,
              real, is_inside ? "hidden in" : "outside", folder);
}
