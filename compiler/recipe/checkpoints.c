#include "compiler/recipe/checkpoints.h"

#include "compiler/weights/contents.h"
#include "compiler/weights/gguf.h"

static bool blame(Field field, Error *error) {
  return field_is_from_flag(field) ? false : fail_within(error, "%s: %s", field_place(field), field.path);
}

static bool open_weights(Recipe *recipe, const char *name, Error *error) {
  checkpoint_close(&recipe->weights);
  return checkpoint_open(recipe->job, name, &recipe->weights, error) &&
         checkpoint_identify(&recipe->weights, error);
}

static bool open_adapter(Recipe *recipe, const char *name, Error *error) {
  Adapter *adapter = recipe->adapter = NEW(&recipe->job->arena, Adapter, 1);
  return checkpoint_open(recipe->job, name, &adapter->files, error) && adapter_read(adapter, error);
}

static bool open_adapters_base(Recipe *recipe, Error *error) {
  const char *base = adapter_base(recipe->adapter, error);
  if (!base) return false;
  job_note(recipe->job,
           arena_format(&recipe->job->arena, "the adapter's base is %s (--weights names another)", base));
  return open_weights(recipe, base, error);
}

static bool open_named(Recipe *recipe, Error *error) {
  Field weights = field_get(recipe->root, "weights"), adapter = field_get(recipe->root, "adapter");
  const char *name = NULL, *adapter_name = NULL;
  if (!field_string(weights, &name, error) || !field_string(adapter, &adapter_name, error)) return false;
  if (adapter_name && !open_adapter(recipe, recipe_path(recipe, adapter, adapter_name), error))
    return blame(adapter, error);
  if (name) return open_weights(recipe, recipe_path(recipe, weights, name), error) || blame(weights, error);
  if (recipe->is_mlc) return open_weights(recipe, recipe->folder, error);
  if (adapter_name) return open_adapters_base(recipe, error);
  return field_fail(weights, error,
                    "is missing; name a folder, a file or hf:ORG/NAME, here or with --weights");
}

bool open_checkpoints(Recipe *recipe, Error *error) {
  Checkpoint *weights = &recipe->weights;
  if (!open_named(recipe, error)) return false;
  if (weights->is_adapter && !recipe->adapter &&
      !(open_adapter(recipe, weights->name, error) && open_adapters_base(recipe, error)))
    return false;
  if (weights->is_adapter)
    return fail(error,
                "%s is an adapter itself, so it cannot be the base of %s; name a whole model with --weights",
                weights->name, recipe->adapter->files.name);
  if (recipe->adapter || weights->hub || weights->file) return true;
  bool has_adapter;
  if (!checkpoint_has(weights, ADAPTER_WEIGHTS, &has_adapter, error)) return false;
  if (has_adapter)
    job_note(recipe->job, "the adapter beside the model's weights is not merged unless `adapter` names it");
  return true;
}

bool read_checkpoint_document(Checkpoint *checkpoint, const char *name, Field *root, Error *error) {
  const char *path;
  if (!checkpoint_file(checkpoint, name, &path, error)) return false;
  if (path) return document_read_json(checkpoint->job, path, root, error);
  json_t *stand_in = checkpoint->gguf ? json_object_get(checkpoint->gguf->documents, name) : NULL;
  if (!stand_in) return true;
  *root = document_empty(checkpoint->job, checkpoint->gguf->path);
  root->value = stand_in;
  return true;
}

bool read_configs(Recipe *recipe, Error *error) {
  if (!read_checkpoint_document(&recipe->weights, "config.json", &recipe->config, error)) return false;
  if (!recipe->config.value && !field_is_set(field_get(recipe->root, "model_config"))) {
    if (!checkpoint_refuse_foreign(&recipe->weights, error)) return false;
    return fail(error, "%s has no config.json, and there is no model_config to stand in for it",
                recipe->weights.name);
  }
  if (recipe->weights.gguf) recipe->model.rope_divisors = recipe->weights.gguf->rope_divisors;
  // GGUF calls Mistral llama, and keeps no window.
  if (recipe->weights.gguf && field_is_word(field_get(recipe->config, "model_type"), "llama") &&
      field_is_word(field_get(recipe->root, "model_type"), "mistral"))
    json_object_del(recipe->config.value, "model_type");
  return read_checkpoint_document(&recipe->weights, "generation_config.json", &recipe->generation, error) &&
         (!recipe->adapter || read_checkpoint_document(&recipe->adapter->files, "generation_config.json",
                                                       &recipe->generation, error));
}
