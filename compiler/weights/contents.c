#include "compiler/weights/contents.h"

#include "compiler/base/path.h"
#include "compiler/weights/aliases.h"
#include "compiler/weights/foreign.h"
#include "compiler/weights/gguf.h"
#include "compiler/weights/mlc.h"
#include "compiler/weights/safetensors.h"

#include <string.h>

#define SINGLE_FILE "model.safetensors"
#define INDEX_FILE "model.safetensors.index.json"
#define INDEX_SUFFIX ".safetensors.index.json"
#define MLC_INDEX "tensor-cache.json"
#define OLD_MLC_INDEX "ndarray-cache.json"

enum { MAX_CHOICES_SIZE = 700 }; // of the names in a message

// A server that does not list its files is asked about the usual names.
static bool list_files(Checkpoint *checkpoint, Names *names, Error *error) {
  static const char *const USUAL[] = {MLC_INDEX, OLD_MLC_INDEX, ADAPTER_CONFIG, "pytorch_model.bin",
                                      "pytorch_model.bin.index.json"};
  *names = (Names){0};
  if (!checkpoint_list(checkpoint, names, error)) return false;
  for (size_t i = 0; i < COUNT_OF(USUAL) && checkpoint->hub && !names->count; i++) {
    bool is_there;
    if (!checkpoint_has(checkpoint, USUAL[i], &is_there, error)) return false;
    if (is_there) PUSH(&checkpoint->job->arena, *names, USUAL[i]);
  }
  return true;
}

static bool contains(Names names, const char *name) {
  for (size_t i = 0; i < names.count; i++)
    if (!strcmp(names.items[i], name)) return true;
  return false;
}

// Leaves out what cannot be the model's weights: an adapter's, and those in other folders.
static size_t count_ending(Names names, const char *suffix, const char **last) {
  size_t count = 0;
  for (size_t i = 0; i < names.count; i++) {
    const char *name = names.items[i];
    if (!path_ends_with(name, suffix) || strchr(name, '/') || !strcmp(name, ADAPTER_WEIGHTS)) continue;
    *last = name;
    count++;
  }
  return count;
}

static bool has_usual_safetensors(Checkpoint *checkpoint, bool *has, Error *error) {
  return checkpoint_has(checkpoint, SINGLE_FILE, has, error) &&
         (*has || checkpoint_has(checkpoint, INDEX_FILE, has, error));
}

static bool has_safetensors(Names names) {
  const char *name;
  return count_ending(names, ".safetensors", &name) || count_ending(names, INDEX_SUFFIX, &name);
}

static bool open_gguf(Checkpoint *checkpoint, const char *name, Error *error) {
  checkpoint->gguf = gguf_open(checkpoint, name, error);
  return checkpoint->gguf != NULL;
}

static bool fail_to_choose(Checkpoint *checkpoint, Names models, Error *error) {
  Arena *arena = &checkpoint->job->arena;
  const char *choices = "";
  size_t shown = 0;
  for (; shown < models.count && strlen(choices) + strlen(models.items[shown]) < MAX_CHOICES_SIZE; shown++)
    choices = arena_format(arena, "%s\n  %s", choices, models.items[shown]);
  if (shown < models.count)
    choices = arena_format(arena, "%s\n  and %zu more", choices, models.count - shown);
  const char *revision = checkpoint->hub ? strchr(checkpoint->name, '@') : NULL;
  const char *folder = revision
                           ? arena_format(arena, "%.*s", (int)(revision - checkpoint->name), checkpoint->name)
                           : checkpoint->name;
  return fail(error, "%s has %zu GGUF models; name one, as %s%s, where FILE is one of:%s", checkpoint->name,
              models.count, path_resolve(arena, folder, "FILE"), revision ? revision : "", choices);
}

static bool choose_gguf(Checkpoint *checkpoint, Names names, Error *error) {
  Names models = {0};
  const char *any = NULL; // a later part, whose error can say that the first is missing
  for (size_t i = 0; i < names.count; i++) {
    if (!path_ends_with(names.items[i], ".gguf")) continue;
    any = names.items[i];
    if (gguf_part_number(any) <= 1) PUSH(&checkpoint->job->arena, models, any);
  }
  if (models.count > 1) return fail_to_choose(checkpoint, models, error);
  return !any || open_gguf(checkpoint, models.count ? models.items[0] : any, error);
}

static bool names_config(const Checkpoint *checkpoint) {
  return !strcmp(checkpoint->file, "config.json") || !strcmp(checkpoint->file, MLC_CONFIG);
}

static bool identify_file(Checkpoint *checkpoint, Error *error) {
  const char *file = checkpoint->file;
  if (!strcmp(file, MLC_INDEX) || !strcmp(file, OLD_MLC_INDEX)) checkpoint->mlc_index = file;
  checkpoint->is_adapter = !strcmp(file, ADAPTER_CONFIG) || !strcmp(file, ADAPTER_WEIGHTS);
  bool is_gguf = path_ends_with(file, ".gguf") || (!checkpoint->hub && gguf_is_file(checkpoint->name));
  return !is_gguf || open_gguf(checkpoint, file, error);
}

bool checkpoint_identify(Checkpoint *checkpoint, Error *error) {
  if (checkpoint->file && !names_config(checkpoint)) return identify_file(checkpoint, error);
  const char *config; // the first request, which explains a server's refusal
  bool is_usual;
  if (!checkpoint_file(checkpoint, "config.json", &config, error) ||
      !has_usual_safetensors(checkpoint, &is_usual, error))
    return false;
  if (is_usual) return true;
  Names names;
  if (!list_files(checkpoint, &names, error)) return false;
  if (config && has_safetensors(names)) return true;
  if (contains(names, OLD_MLC_INDEX)) checkpoint->mlc_index = OLD_MLC_INDEX;
  if (contains(names, MLC_INDEX)) checkpoint->mlc_index = MLC_INDEX;
  checkpoint->is_adapter = !checkpoint->mlc_index && contains(names, ADAPTER_CONFIG);
  return checkpoint->mlc_index || checkpoint->is_adapter || choose_gguf(checkpoint, names, error);
}

bool checkpoint_refuse_foreign(Checkpoint *checkpoint, Error *error) {
  if (checkpoint->gguf || checkpoint->mlc_index) return true;
  bool is_usual;
  if (!has_usual_safetensors(checkpoint, &is_usual, error)) return false;
  if (is_usual) return true;
  Names names;
  if (!list_files(checkpoint, &names, error)) return false;
  if (has_safetensors(names)) return true;
  for (size_t i = 0; i < names.count; i++) {
    const char *advice = foreign_format_by_name(names.items[i]);
    if (advice) return fail(error, "%s: %s %s", checkpoint->name, names.items[i], advice);
  }
  // A GGUF file has no usual name, but its repository does.
  if (!checkpoint->hub || !path_ends_with(checkpoint->hub->repository, "-gguf")) return true;
  return fail(error, "no GGUF file of %s is found%s; name one as hf:ORG/NAME/FILE.gguf", checkpoint->name,
              checkpoint_remark(checkpoint));
}

// Finds the one file of weights, or the index of several.
static bool find_weights(Checkpoint *checkpoint, const char **path, Error *error) {
  if (checkpoint->file && !names_config(checkpoint))
    return (*path = checkpoint_listed_file(checkpoint, NULL, checkpoint->file, error)) != NULL;
  json_t *config;
  if (!checkpoint_json(checkpoint, "config.json", &config, error)) return false;
  const char *stated = json_string_value(json_object_get(config, "transformers_weights"));
  if (stated && !path_stays_inside(stated))
    return fail(error, "%s: transformers_weights must be a name inside its folder", checkpoint->name);
  if (stated) return (*path = checkpoint_listed_file(checkpoint, "config.json", stated, error)) != NULL;
  if (!checkpoint_file(checkpoint, SINGLE_FILE, path, error)) return false;
  if (!*path && !checkpoint_file(checkpoint, INDEX_FILE, path, error)) return false;
  if (*path) return true;
  if (!checkpoint_refuse_foreign(checkpoint, error)) return false;

  Names names;
  if (!list_files(checkpoint, &names, error)) return false;
  const char *name = NULL;
  size_t count = count_ending(names, INDEX_SUFFIX, &name);
  if (!count) count = count_ending(names, ".safetensors", &name);
  if (count == 1) return (*path = checkpoint_listed_file(checkpoint, NULL, name, error)) != NULL;
  if (count) return fail(error, "%s has several safetensors files and no " INDEX_FILE, checkpoint->name);
  return fail(error,
              "%s has no weights%s: expected " SINGLE_FILE ", " INDEX_FILE ", " MLC_INDEX " or a GGUF file",
              checkpoint->name, checkpoint_remark(checkpoint));
}

// A file that holds only a wrapper's other towers is left where it is.
static bool find_shards(Checkpoint *checkpoint, const ModelConfig *model, const char *index_path,
                        json_t *weight_map, Names *paths, Error *error) {
  if (!json_object_size(weight_map)) return fail(error, "%s has no weight_map", index_path);
  json_t *seen = job_keep(checkpoint->job, json_object()), *value;
  const char *tensor;
  json_object_foreach (weight_map, tensor, value) {
    const char *name = json_string_value(value);
    if (!name || !path_stays_inside(name))
      return fail(error, "%s: the file of %s must be a name inside the checkpoint's folder", index_path,
                  tensor);
    if (json_object_get(seen, name) ||
        !without_own_prefix(&checkpoint->job->arena, model->architecture, tensor))
      continue;
    json_object_set_new(seen, name, json_true());
    const char *path = checkpoint_listed_file(checkpoint, index_path, name, error);
    if (!path) return false;
    PUSH(&checkpoint->job->arena, *paths, path);
  }
  return true;
}

TensorSource *checkpoint_tensors(Checkpoint *checkpoint, const ModelConfig *model, Error *error) {
  Job *job = checkpoint->job;
  if (checkpoint->gguf) return gguf_tensors(&job->arena, checkpoint->gguf, model, error);
  if (checkpoint->mlc_index) return mlc_tensors(checkpoint, checkpoint->mlc_index, model, error);
  const char *path;
  if (!find_weights(checkpoint, &path, error)) return NULL;
  Names paths = {0};
  if (path_ends_with(path, ".json")) {
    json_t *index = job_read_json(job, path, error);
    if (!index || !find_shards(checkpoint, model, path, json_object_get(index, "weight_map"), &paths, error))
      return NULL;
  } else {
    PUSH(&job->arena, paths, path);
    job_add_input(job, path);
  }
  return safetensors_open(&job->arena, paths.items, paths.count, error);
}
