#include "compiler/release/check.h"

#include "compiler/base/build.h"
#include "compiler/base/path.h"
#include "compiler/recipe/places.h"
#include "compiler/release/manifest.h"
#include "compiler/release/results.h"
#include "compiler/release/sources.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  Job *job;
  const RecipeRequest *request;
  Recipe recipe; // only read, since opening it may download weights
  Names *reasons;
} Check;

#define OBJECT(check, ...)                                                                                   \
  PUSH(&(check)->job->arena, *(check)->reasons, arena_format(&(check)->job->arena, __VA_ARGS__))

static const char *value_text(Arena *arena, const json_t *value) {
  char *text = value ? json_dumps(value, MANIFEST_JSON_FLAGS | JSON_SORT_KEYS) : NULL;
  const char *copy = arena_format(arena, "%s", text ? text : "not set");
  free(text);
  return copy;
}

static void check_compiler(Check *check, const json_t *manifest) {
  const char *version = manifest_text(manifest, "compiler_version");
  const char *build = manifest_text(manifest, "compiler_build");
  if (!version || strcmp(version, INGOT_VERSION))
    OBJECT(check, "the compiler was %.40s, and is " INGOT_VERSION, version ? version : "another");
  else if (!build || strcmp(build, COMPILER_BUILD))
    OBJECT(check, "the compiler's build was %.40s, and is %s", build ? build : "another", COMPILER_BUILD);
}

static void check_recipe(Check *check, json_t *before) {
  Arena *arena = &check->job->arena;
  json_t *now = recipe_as_written(&check->recipe), *either = job_keep(check->job, json_copy(now)), *value;
  json_object_update(either, before);
  const char *key;
  json_object_foreach (either, key, value) {
    const char *was = value_text(arena, json_object_get(before, key));
    const char *is = value_text(arena, json_object_get(now, key));
    if (strcmp(was, is)) OBJECT(check, "the recipe's %s was %.200s, and is %.200s", key, was, is);
  }
}

// Gives how the file differs from its entry, or NULL. Only a file that the Hub gave no hash for is fetched.
static bool compare_file(Checkpoint *source, const char *name, const json_t *entry, const char **change,
                         Error *error) {
  FetchHash hash;
  bool is_there;
  if (!checkpoint_probe(source, name, &is_there, hash, error)) return false;
  if (json_is_null(entry) || !is_there) {
    if (json_is_null(entry) == is_there) *change = is_there ? "is new" : "is gone";
    return true;
  }
  const char *path = NULL, *expected = manifest_text(entry, FAST_HASH_KEY);
  if (expected && !checkpoint_file(source, name, &path, error)) return false;
  if (path && !sources_fast_hash(path, hash, error)) return false;
  if (!expected) expected = manifest_text(entry, sources_hub_key(hash));
  if (!expected || strcmp(expected, hash)) *change = expected ? "has changed" : "has no hash to compare";
  return true;
}

static bool check_files(Check *check, const char *label, Checkpoint *source, json_t *files, Error *error) {
  const char *name;
  json_t *entry;
  json_object_foreach (files, name, entry) {
    const char *change = NULL;
    if (!path_stays_inside(name)) return fail(error, "the manifest's file %s leads out of %s", name, label);
    if (!compare_file(source, name, entry, &change, error)) return false;
    if (change) OBJECT(check, "%s of %s %s", name, label, change);
  }
  return true;
}

// Gives a source's name as checkpoint_open takes it, or NULL if the recipe has no such place.
static bool locate(Check *check, const char *label, const char **name, Error *error) {
  *name = checkpoint_is_remote(label) ? label : places_folder(recipe_places(&check->recipe), label);
  if (*name) return true;
  Recipe opened; // to find local weights that no key names
  bool found = recipe_open(check->job, check->request, &opened, error);
  if (found) *name = places_folder(recipe_places(&opened), label);
  recipe_close(&opened);
  return found;
}

static bool check_sources(Check *check, json_t *sources, Error *error) {
  const char *label, *name;
  json_t *entry;
  json_object_foreach (sources, label, entry) {
    if (!locate(check, label, &name, error)) return false;
    if (!name) OBJECT(check, "the files of %s cannot be found", label);
    Checkpoint source = {0};
    bool checked = !name || (checkpoint_open(check->job, name, &source, error) &&
                             check_files(check, label, &source, json_object_get(entry, "files"), error));
    checkpoint_close(&source);
    if (!checked) return false;
  }
  return true;
}

static void check_pack(Check *check, const char *path, const ManifestPack *pack) {
  FetchHash hash;
  if (!fetch_digest_file(path, hash))
    OBJECT(check, "cannot read %s: %s", path, strerror(errno));
  else if (strcmp(hash, pack->sha256))
    OBJECT(check, "%s is not the pack that its manifest describes", path);
}

// Each stage costs more than the one before, and runs only if that found nothing.
static bool check_manifest(Check *check, const char *path, Error *error) {
  bool has_pack = !path_ends_with(path, MANIFEST_SUFFIX);
  ManifestPack pack;
  Error cause;
  json_t *manifest =
      manifest_load(check->job, has_pack ? manifest_path(&check->job->arena, path) : path, &pack, &cause);
  if (!manifest) {
    OBJECT(check, "%s", cause.message);
    return true;
  }
  json_t *sources = json_object_get(manifest, "sources");
  check_compiler(check, manifest);
  if (!results_passed(manifest, &cause)) OBJECT(check, "%s", cause.message);
  if (!json_object_size(sources)) OBJECT(check, "the manifest lists no sources");
  check_recipe(check, json_object_get(manifest, "recipe_as_written"));
  if (!check->reasons->count && !check_sources(check, sources, error)) return false;
  if (!check->reasons->count && has_pack) check_pack(check, path, &pack);
  return true;
}

bool check_release(Job *job, const RecipeRequest *request, const char *path, Names *reasons, Error *error) {
  Check check = {job, request, .reasons = reasons};
  return recipe_read(job, request, &check.recipe, error) && check_manifest(&check, path, error);
}
