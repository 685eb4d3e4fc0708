#include "compiler/release/results.h"

#include "compiler/base/path.h"
#include "compiler/release/manifest.h"
#include "runtime/common/lock.h"

#include <string.h>

// Without each prompt's tokens, and the local paths of saved replies.
static json_t *summarize(Job *job, const json_t *report) {
  json_t *summary = job_keep(job, json_deep_copy(report));
  json_object_del(summary, "simulated");
  json_object_del(summary, "prompts");
  json_object_del(summary, "replies");
  json_object_del(json_object_get(summary, "baseline"), "replies");
  return summary;
}

static bool is_same_trial(const json_t *run, const json_t *other) {
  static const char *const KEYS[] = {"device", "variant", "data_sha256"};
  for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
    const json_t *value = json_object_get(run, KEYS[i]);
    if (value && !json_equal(value, json_object_get(other, KEYS[i]))) return false;
  }
  return true;
}

// A gate that an earlier run failed, and that this one could not judge; or NULL.
static const char *unsettled_gate(const json_t *earlier, json_t *run) {
  const char *name;
  json_t *reason;
  json_object_foreach (json_object_get(run, "skipped"), name, reason) {
    const json_t *gate = json_object_get(json_object_get(earlier, "gates"), name);
    if (json_is_false(json_object_get(gate, "passed"))) return name;
  }
  return NULL;
}

static bool update(Job *job, const char *path, const char *command, json_t *summary, Error *error) {
  ManifestPack pack;
  json_t *manifest = manifest_load(job, path, &pack, error);
  if (!manifest) return false;
  json_t *gates = json_object_get(manifest, "gates");
  if (strcmp(pack.sha256, manifest_text(summary, "pack_sha256")) || !json_is_object(gates))
    return fail(error, "%s was not compiled with this pack", path);
  if (!json_is_array(json_object_get(gates, command))) json_object_set_new(gates, command, json_array());
  json_t *runs = json_object_get(gates, command);
  size_t index = 0;
  while (index < json_array_size(runs) && !is_same_trial(summary, json_array_get(runs, index))) index++;
  const char *gate = unsettled_gate(json_array_get(runs, index), summary);
  if (gate && json_is_true(json_object_get(summary, "passed")))
    return fail(error, "an earlier run failed the gate `%s`, which this one skipped", gate);
  json_array_remove(runs, index);
  json_array_insert(runs, index, summary);
  return manifest_save(job, path, manifest, error);
}

const json_t *results_manifest(Job *job, const char *pack_path, const json_t *report) {
  ManifestPack pack;
  json_t *manifest = manifest_load(job, manifest_path(&job->arena, pack_path), &pack, &(Error){0});
  return manifest && !strcmp(pack.sha256, manifest_text(report, "pack_sha256")) ? manifest : NULL;
}

// Gates and compiles that run side by side take turns.
void results_record(Job *job, const char *pack_path, const char *command, const json_t *report) {
  const char *path = manifest_path(&job->arena, pack_path);
  if (!path_exists(path)) return;
  PathLock lock;
  lock_path(&lock, path);
  Error error;
  if (!update(job, path, command, summarize(job, report), &error))
    job_note(job, arena_format(&job->arena, "the result is not recorded: %s", error.message));
  unlock_path(&lock);
}

bool results_passed(const json_t *manifest, Error *error) {
  const char *command;
  json_t *runs, *run;
  json_object_foreach (json_object_get(manifest, "gates"), command, runs) {
    size_t index;
    json_array_foreach (runs, index, run) {
      if (!json_is_false(json_object_get(run, "passed"))) continue;
      const char *variant = manifest_text(run, "variant"), *device = manifest_text(run, "device");
      return fail(error, "the pack failed `ingotc %.40s` with variant %.80s on %.200s", command,
                  variant ? variant : "?", device ? device : "?");
    }
  }
  return true;
}
