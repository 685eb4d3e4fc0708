#include "compiler/release/manifest.h"

#include "compiler/base/build.h"
#include "compiler/base/output.h"
#include "compiler/base/path.h"
#include "compiler/recipe/places.h"
#include "compiler/release/contents.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

const char *manifest_path(Arena *arena, const char *pack_path) {
  return arena_format(arena, "%s" MANIFEST_SUFFIX, pack_path);
}

json_t *manifest_load(Job *job, const char *path, ManifestPack *pack, Error *error) {
  const char *text = job_read_text(job, path, error);
  if (!text) return NULL;
  json_t *json;
  ingot_error cause;
  if (manifest_parse(path, text, strlen(text), &json, &cause) ||
      manifest_read_pack(path, job_keep(job, json), pack, &cause)) {
    fail(error, "%s", cause.message);
    return NULL;
  }
  FetchPiece *pieces = pack->pieces;
  pack->pieces =
      memcpy(NEW(&job->arena, FetchPiece, pack->piece_count), pieces, pack->piece_count * sizeof *pieces);
  free(pieces);
  return json;
}

typedef struct {
  const char *path;
  const json_t *json;
  PackWriter *writer; // to commit once the JSON is written; then NULL
} Saving;

static bool write_json(void *user, FILE *file, Error *error) {
  Saving *saving = user;
  bool dumped = !json_dumpf(saving->json, file, MANIFEST_JSON_FLAGS | JSON_INDENT(2));
  if (fputc('\n', file) < 0 || fflush(file) || ferror(file))
    return fail(error, "cannot write %s: %s", saving->path, strerror(errno));
  if (!dumped) return fail(error, "cannot write %s: a name or value in it is not UTF-8", saving->path);
  PackWriter *writer = saving->writer;
  saving->writer = NULL;
  return !writer || pack_writer_commit(writer, error);
}

bool manifest_save(Job *job, const char *path, const json_t *json, Error *error) {
  return output_stream(job, path, write_json, &(Saving){path, json}, error);
}

static json_t *earlier_gates(Job *job, const char *path, const char *sha256) {
  Error ignored;
  ManifestPack pack;
  json_t *earlier = path_exists(path) ? manifest_load(job, path, &pack, &ignored) : NULL;
  json_t *gates = earlier && !strcmp(pack.sha256, sha256) ? json_object_get(earlier, "gates") : NULL;
  return json_is_object(gates) ? json_incref(gates) : json_object();
}

static json_t *build(const Provenance *provenance, json_t *contents, const char *path) {
  const Recipe *recipe = provenance->recipe;
  json_t *manifest = json_pack("{ss si}", "format", MANIFEST_FORMAT, "version", MANIFEST_VERSION);
  json_object_update(manifest, contents);
  json_object_del(manifest, "pieces"); // the longest part goes last
  json_object_set_new(manifest, "compiler_build", json_string(COMPILER_BUILD));
  json_object_set_new(manifest, "license",
                      provenance->license ? json_string_nocheck(provenance->license) : json_null());
  json_object_set(manifest, "recipe", recipe_as_resolved(recipe));
  json_object_set(manifest, "recipe_as_written", recipe_as_written(recipe));
  json_object_set(manifest, "sources", provenance->sources);
  json_object_set_new(manifest, "gates", earlier_gates(recipe->job, path, manifest_text(contents, "sha256")));
  json_object_update_missing(manifest, contents);
  return job_keep(recipe->job, manifest);
}

bool manifest_commit(const Provenance *provenance, PackWriter *writer, const char *pack_path, Error *error) {
  Job *job = provenance->recipe->job;
  Saving saving = {manifest_path(&job->arena, pack_path), .writer = writer};
  const char *finished = pack_writer_finish(writer, error);
  json_t *contents = finished ? contents_describe(job, finished, provenance->threads, error) : NULL;
  if (contents) saving.json = build(provenance, contents, saving.path);
  bool saved = contents && output_stream(job, saving.path, write_json, &saving, error);
  pack_writer_abandon(saving.writer);
  return saved;
}
