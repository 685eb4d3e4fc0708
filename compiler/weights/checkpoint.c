#include "compiler/weights/checkpoint.h"

#include "compiler/base/path.h"
#include "compiler/weights/bounds.h"
#include "compiler/weights/foreign.h"
#include "compiler/weights/gguf.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define REMOTE_PREFIX "hf:"
#define HUB_ADDRESS "https://huggingface.co/"

static void report_download(void *user, uint64_t done, uint64_t total) {
  const Checkpoint *checkpoint = user;
  const Reporter *reporter = &checkpoint->job->reporter;
  if (total != FETCH_UNKNOWN_SIZE) reporter->progress(reporter->user, checkpoint->fetching, done, total);
}

static void report_notice(void *user, const char *message) {
  job_note(((const Checkpoint *)user)->job, message);
}

bool checkpoint_is_remote(const char *name) { return starts_with(name, REMOTE_PREFIX); }

// Only its ending tells a file from a folder without asking the server.
static bool is_file_name(const char *path) {
  return path_ends_with(path, ".gguf") || path_ends_with(path, ".safetensors") ||
         path_ends_with(path, ".json") || foreign_format_by_name(path_name(path));
}

// Takes the PATH out of ORG/NAME/PATH@REVISION, and returns the rest.
static const char *split_remote_name(Checkpoint *checkpoint, const char **path) {
  Arena *arena = &checkpoint->job->arena;
  const char *name = checkpoint->name + strlen(REMOTE_PREFIX), *revision = name + strcspn(name, "@");
  const char *slash = strchr(name, '/');
  if (slash) slash = strchr(slash + 1, '/');
  *path = ".";
  if (!slash || slash > revision) return name;
  if (slash + 1 < revision) *path = arena_format(arena, "%.*s", (int)(revision - slash - 1), slash + 1);
  return arena_format(arena, "%.*s%s", (int)(slash - name), name, revision);
}

static bool open_remote(Checkpoint *checkpoint, const char **path, Error *error) {
  const char *repository = split_remote_name(checkpoint, path);
  if (!path_stays_inside(*path)) return fail(error, "%s leads out of its repository", checkpoint->name);
  ingot_error cause;
  FetchHub *hub = checkpoint->hub = NEW(&checkpoint->job->arena, FetchHub, 1);
  if (fetch_hub_open(hub, repository, &cause)) return fail(error, "%s", cause.message);
  checkpoint->repository =
      arena_format(&checkpoint->job->arena, REMOTE_PREFIX "%s@%s", hub->repository, hub->revision);
  hub->client.progress = report_download;
  hub->client.notice = report_notice;
  hub->client.user = checkpoint;
  return true;
}

static bool fail_to_open(const char *given, int cause, Error *error) {
  PublicAddress shown = fetch_public(given);
  const char *name = strstr(given, "://") ? shown.text : given;
  const char *repository = starts_with(name, HUB_ADDRESS) ? name + strlen(HUB_ADDRESS) : name;
  const char *slash = strchr(repository, '/');
  bool like_repository = isalnum((unsigned char)repository[0]) && slash && slash[1] &&
                         !strchr(slash + 1, '/') && !path_is_yaml(name) && !path_ends_with(name, ".json");
  if (!like_repository) return fail(error, "cannot open %s: %s", name, strerror(cause));
  return fail(error, "cannot open %s: %s; for a model on Hugging Face, write " REMOTE_PREFIX "%s", name,
              strerror(cause), repository);
}

bool checkpoint_open(Job *job, const char *name, Checkpoint *checkpoint, Error *error) {
  *checkpoint = (Checkpoint){job, name};
  const char *path = name;
  struct stat status;
  if (checkpoint_is_remote(name)) {
    if (!open_remote(checkpoint, &path, error)) return false;
  } else if (stat(name, &status)) {
    return fail_to_open(name, errno, error);
  }
  if (checkpoint->hub ? is_file_name(path) : !path_is_folder(path)) checkpoint->file = path_name(path);
  checkpoint->folder = checkpoint->file ? path_folder(&job->arena, path) : path;
  const char *advice = checkpoint->file ? foreign_format_by_name(checkpoint->file) : NULL;
  return !advice || fail(error, "%s %s", name, advice);
}

void checkpoint_close(Checkpoint *checkpoint) {
  if (checkpoint->hub) fetch_hub_close(checkpoint->hub);
}

static void note_fallback(const Checkpoint *checkpoint, bool was_offline) {
  const FetchHub *hub = checkpoint->hub;
  if (hub->offline && !was_offline)
    job_note(checkpoint->job, arena_format(&checkpoint->job->arena, "using the cached copy of %s: %s",
                                           checkpoint->name, hub->fallback.message));
}

// A manifest lists these, and also what was absent: a file that appears later may change the pack.
static void record_lookup(Checkpoint *checkpoint, const char *name, const char *path) {
  Job *job = checkpoint->job;
  const FetchHub *hub = checkpoint->hub;
  if (!hub) {
    if (!path) PUSH(&job->arena, job->absent, name);
    job_watch(job, name);
    return;
  }
  PUSH(&job->arena, job->downloads,
       (Download){checkpoint->repository, hub->commit[0] ? hub->commit : NULL, name, path});
}

// A plain file server's files are not cached, and a job must see one version of each.
static const char *fetched_earlier(const Checkpoint *checkpoint, const char *name) {
  const Job *job = checkpoint->job;
  for (size_t i = 0; i < job->downloads.count; i++) {
    const Download *download = &job->downloads.items[i];
    if (!download->commit && !strcmp(download->name, name) &&
        !strcmp(download->repository, checkpoint->repository))
      return download->path;
  }
  return NULL;
}

static bool fetch_file(Checkpoint *checkpoint, const char *name, const char **path, Error *error) {
  Arena *arena = &checkpoint->job->arena;
  if ((*path = fetched_earlier(checkpoint, name))) return true;
  checkpoint->fetching = arena_format(arena, "downloading %s", name);
  bool was_offline = checkpoint->hub->offline;
  char cached[FETCH_PATH_SIZE];
  ingot_error cause;
  if (fetch_hub_file(checkpoint->hub, name, cached, &cause)) return fail(error, "%s", cause.message);
  note_fallback(checkpoint, was_offline);
  if (cached[0]) *path = arena_format(arena, "%s", cached);
  return true;
}

// A broken link is there, and fails when it is read.
static bool is_in_folder(const char *path) {
  struct stat status;
  return !lstat(path, &status) || errno != ENOENT;
}

bool checkpoint_file(Checkpoint *checkpoint, const char *name, const char **path, Error *error) {
  *path = NULL;
  if (checkpoint->gguf) return true;
  bool is_named = checkpoint->file && !strcmp(name, checkpoint->file); // by the user, who may mean any file
  name = path_resolve(&checkpoint->job->arena, checkpoint->folder, name);
  if (checkpoint->hub && !fetch_file(checkpoint, name, path, error)) return false;
  if (!checkpoint->hub && is_in_folder(name)) *path = name;
  record_lookup(checkpoint, name, *path);
  return checkpoint->hub || is_named || check_in_bounds(checkpoint->job, checkpoint->folder, name, error);
}

const char *checkpoint_listed_file(Checkpoint *checkpoint, const char *lister, const char *name,
                                   Error *error) {
  const char *path;
  if (!checkpoint_file(checkpoint, name, &path, error)) return NULL;
  if (path)
    job_add_input(checkpoint->job, path);
  else if (!lister)
    fail(error, "%s: %s is not found%s", checkpoint->name, name, checkpoint_remark(checkpoint));
  else
    fail(error, "%s lists %s, which is not found%s", lister, name, checkpoint_remark(checkpoint));
  return path;
}

bool checkpoint_json(Checkpoint *checkpoint, const char *name, json_t **json, Error *error) {
  const char *path;
  if (!checkpoint_file(checkpoint, name, &path, error)) return false;
  *json = path ? job_read_json(checkpoint->job, path, error) : NULL;
  if (checkpoint->gguf) *json = json_object_get(checkpoint->gguf->documents, name);
  return !path || *json;
}

bool checkpoint_probe(Checkpoint *checkpoint, const char *name, bool *is_there, FetchHash hash,
                      Error *error) {
  name = path_resolve(&checkpoint->job->arena, checkpoint->folder, name);
  hash[0] = '\0';
  if (checkpoint->hub) {
    bool was_offline = checkpoint->hub->offline;
    ingot_error cause;
    if (fetch_hub_probe(checkpoint->hub, name, is_there, hash, &cause))
      return fail(error, "%s", cause.message);
    note_fallback(checkpoint, was_offline);
  } else {
    *is_there = is_in_folder(name);
  }
  if (!*is_there) record_lookup(checkpoint, name, NULL);
  return true;
}

bool checkpoint_has(Checkpoint *checkpoint, const char *name, bool *is_there, Error *error) {
  FetchHash hash;
  return checkpoint_probe(checkpoint, name, is_there, hash, error);
}

static bool list_folder(Arena *arena, const char *folder, Names *names, Error *error) {
  struct dirent **entries;
  int count = scandir(folder, &entries, NULL, alphasort);
  if (count < 0) return errno == ENOENT || fail(error, "cannot list %s: %s", folder, strerror(errno));
  for (int i = 0; i < count; i++) {
    if (entries[i]->d_name[0] != '.') PUSH(arena, *names, arena_format(arena, "%s", entries[i]->d_name));
    free(entries[i]);
  }
  free(entries);
  return true;
}

static bool list_repository(Checkpoint *checkpoint, Names *names, Error *error) {
  Arena *arena = &checkpoint->job->arena;
  checkpoint->fetching = "listing files";
  json_t *listing;
  ingot_error cause;
  if (fetch_hub_listing(checkpoint->hub, &listing, &cause)) return fail(error, "%s", cause.message);
  const json_t *files = json_object_get(job_keep(checkpoint->job, listing), "siblings");
  const char *prefix = path_resolve(arena, checkpoint->folder, "");
  for (size_t i = 0; i < json_array_size(files); i++) {
    const char *name = json_string_value(json_object_get(json_array_get(files, i), "rfilename"));
    if (name && starts_with(name, prefix) && path_stays_inside(name + strlen(prefix)))
      PUSH(arena, *names, name + strlen(prefix));
  }
  return true;
}

bool checkpoint_list(Checkpoint *checkpoint, Names *names, Error *error) {
  Arena *arena = &checkpoint->job->arena;
  const FetchHub *hub = checkpoint->hub;
  if (hub && !list_repository(checkpoint, names, error)) return false;
  if (hub && (names->count || !hub->offline)) return true;
  const char *top = hub ? arena_format(arena, "%s/snapshots/%s", hub->folder, hub->commit) : ".";
  return list_folder(arena, path_resolve(arena, top, checkpoint->folder), names, error);
}

const char *checkpoint_remark(const Checkpoint *checkpoint) {
  return checkpoint->hub && checkpoint->hub->offline ? " in the cache" : "";
}
