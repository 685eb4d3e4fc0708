#include "compiler/recipe/places.h"

#include "compiler/base/path.h"
#include "compiler/weights/bounds.h"

#include <string.h>

// With a slash at its end. An absent file's folder may be absent too.
static const char *real_folder(Arena *arena, const char *folder) {
  const char *real = path_real(arena, folder), *parent = path_folder(arena, folder);
  if (!real && strlen(parent) < strlen(folder))
    return arena_format(arena, "%s%s/", real_folder(arena, parent), path_name(folder));
  return path_resolve(arena, real ? real : folder, "");
}

static const char *folder_of(Arena *arena, const char *path) {
  return real_folder(arena, path_is_folder(path) ? path : path_folder(arena, path));
}

// "verify.text" is the key "text" of the mapping "verify". Moves `*key` to the inner one, and returns the
// outer or NULL.
static const char *outer_key(const Recipe *recipe, const char **key) {
  const char *whole = *key, *dot = strchr(whole, '.');
  if (!dot) return NULL;
  *key = dot + 1;
  return arena_format(&recipe->job->arena, "%.*s", (int)(dot - whole), whole);
}

static Field path_field(const Recipe *recipe, const char *key) {
  const char *outer = outer_key(recipe, &key);
  return field_get(outer ? field_get(recipe->root, outer) : recipe->root, key);
}

// NULL unless this value of a key, or item of its list, names a local file or folder.
static const char *local_path(const Recipe *recipe, const char *key, const json_t *value) {
  Field field = path_field(recipe, key);
  const char *text = json_string_value(value);
  bool has_words = !strcmp(key, "tokenizer") || !strcmp(key, "chat_template");
  if (!text || checkpoint_is_remote(text) || (has_words && !recipe_names_file(field))) return NULL;
  return strcmp(key, "targets") || path_is_yaml(text) ? recipe_path(recipe, field, text) : NULL;
}

static bool check_named_file(const Recipe *recipe, const char *key, Field item, Error *error) {
  const char *text = json_string_value(item.value), *path = local_path(recipe, key, item.value);
  if (text && (checkpoint_is_remote(text) || (path && !path_stays_inside(text))))
    return field_fail(path_field(recipe, key), error,
                      "is %.200s, but a checkpoint's config may name only files in its own folder; give it "
                      "in a recipe or with --set",
                      text);
  return !path || check_in_bounds(recipe->job, recipe->folder, path, error);
}

bool recipe_check_bounds(const Recipe *recipe, bool may_name_weights, Error *error) {
  for (const char *const *key = RECIPE_PATH_KEYS; *key; key++) {
    Field field = path_field(recipe, *key), item;
    if (!field_is_set(field) || field_is_from_flag(field) || (may_name_weights && !strcmp(*key, "weights")))
      continue;
    for (size_t i = 0; (item = field_item(field, i)).value; i++)
      if (!check_named_file(recipe, *key, item, error)) return false;
  }
  return true;
}

Places recipe_places(const Recipe *recipe) {
  Arena *arena = &recipe->job->arena;
  Places places = {0};
  for (const char *const *key = RECIPE_PATH_KEYS; *key; key++) {
    Field item;
    for (size_t i = 0; (item = field_item(path_field(recipe, *key), i)).value; i++) {
      const char *path = local_path(recipe, *key, item.value);
      const char *label = i ? arena_format(arena, "<%s.%zu>", *key, i) : arena_format(arena, "<%s>", *key);
      if (path) PUSH(arena, places, (Place){label, folder_of(arena, path)});
    }
  }
  if (recipe->weights.name && !recipe->weights.hub) {
    const char *label = field_is_set(field_get(recipe->root, "weights")) ? "<base>" : "<weights>";
    PUSH(arena, places, (Place){label, folder_of(arena, recipe->weights.name)});
  }
  return places;
}

const char *places_split(Arena *arena, Places places, const char *path, const char **rest) {
  const char *folder = folder_of(arena, path), *name = path_is_folder(path) ? "" : path_name(path);
  const Place *nearest = NULL;
  for (size_t i = 0; i < places.count; i++) {
    const Place *place = &places.items[i];
    if (starts_with(folder, place->folder) && (!nearest || strlen(place->folder) > strlen(nearest->folder)))
      nearest = place;
  }
  *rest = nearest ? arena_format(arena, "%s%s", folder + strlen(nearest->folder), name) : name;
  return nearest ? nearest->label : "<elsewhere>";
}

const char *places_folder(Places places, const char *label) {
  for (size_t i = 0; i < places.count; i++)
    if (!strcmp(places.items[i].label, label)) return places.items[i].folder;
  return NULL;
}

static json_t *portable_name(const Recipe *recipe, const char *path) {
  if (checkpoint_is_remote(path)) return json_string_nocheck(path);
  Arena *arena = &recipe->job->arena;
  const char *rest, *label = places_split(arena, recipe_places(recipe), path, &rest);
  return json_string_nocheck(rest[0] ? arena_format(arena, "%s/%s", label, rest) : label);
}

static json_t *without_paths(const Recipe *recipe, const json_t *tree) {
  json_t *copy = job_keep(recipe->job, json_deep_copy(tree));
  for (const char *const *key = RECIPE_PATH_KEYS; *key; key++) {
    const char *inner = *key, *outer = outer_key(recipe, &inner), *path;
    json_t *mapping = outer ? json_object_get(copy, outer) : copy, *value = json_object_get(mapping, inner);
    for (size_t i = 0; i < json_array_size(value); i++)
      if ((path = local_path(recipe, *key, json_array_get(value, i))))
        json_array_set_new(value, i, portable_name(recipe, path));
    if ((path = local_path(recipe, *key, value)))
      json_object_set_new(mapping, inner, portable_name(recipe, path));
  }
  return copy;
}

json_t *recipe_as_written(const Recipe *recipe) { return without_paths(recipe, recipe->written); }

json_t *recipe_as_resolved(const Recipe *recipe) {
  json_t *tree = without_paths(recipe, recipe->root.value), *targets = json_array();
  if (recipe->name) json_object_set_new(tree, "name", json_string_nocheck(recipe->name));
  json_object_set_new(tree, "model_type", json_string(recipe->model.model_type));
  json_object_set_new(tree, "weights", portable_name(recipe, recipe->weights.name));
  if (recipe->adapter)
    json_object_set_new(tree, "adapter", portable_name(recipe, recipe->adapter->files.name));
  json_object_set_new(tree, "quantization", json_string(quantization_name(&recipe->quantization)));
  for (size_t i = 0; i < recipe->targets.count; i++) {
    const char *target = recipe->targets.items[i];
    json_array_append_new(targets,
                          path_is_yaml(target) ? portable_name(recipe, target) : json_string(target));
  }
  json_object_set_new(tree, "targets", targets);
  json_object_set_new(tree, "context_window_size", json_integer(recipe->context));
  json_object_set_new(tree, "max_context_window_size", json_integer(recipe->max_context));
  json_object_set_new(tree, "prefill_chunk_size", json_integer(recipe->prefill_chunk));
  for (size_t i = 0; i < SAMPLING_DEFAULT_COUNT; i++) {
    const SamplingDefault *setting = &recipe->sampling[i];
    json_object_set_new(tree, setting->key,
                        setting->whole ? json_integer((json_int_t)setting->value)
                                       : json_real(setting->value));
  }
  return tree;
}
