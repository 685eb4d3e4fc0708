#include "compiler/gates/source_text.h"

static void ignore_note(void *user, const char *message) { (void)user, (void)message; }

// Compiles `keys` in place of the recipe's. If that fails it does without the checkpoint's template, and then
// without its tokenizer, but never without one that the recipe names.
static bool compile_what_can_be(Recipe *recipe, json_t *keys, TextAssets *assets, Error *error) {
  static const char *const DISPENSABLE[] = {"chat_template", "tokenizer"};
  json_t *own = recipe->root.value;
  Reporter reporter = recipe->job->reporter;
  recipe->job->reporter.note = ignore_note;
  recipe->root.value = keys;
  bool compiled = text_assets_compile(recipe, assets, error);
  for (size_t i = 0; !compiled && i < COUNT_OF(DISPENSABLE); i++) {
    if (recipe_names_file(field_get(recipe->root, DISPENSABLE[i]))) break;
    json_object_set_new(keys, DISPENSABLE[i], json_string("none"));
    compiled = text_assets_compile(recipe, assets, error);
  }
  recipe->root.value = own;
  recipe->job->reporter = reporter;
  return compiled;
}

bool source_processor(Recipe *recipe, TextProcessor *processor, Error *error) {
  TextAssets assets;
  return compile_what_can_be(recipe, job_keep(recipe->job, json_copy(recipe->root.value)), &assets, error) &&
         processor_from_assets(&assets, processor, error);
}

bool source_stops(Recipe *recipe, const TextProcessor *pack, Stops *stops, Error *error) {
  static const char *const ADDED[] = {"eos_token_id", "conv_template", "conv_config"};
  json_t *keys = job_keep(recipe->job, json_copy(recipe->root.value));
  for (size_t i = 0; !recipe->is_mlc && i < COUNT_OF(ADDED); i++) json_object_del(keys, ADDED[i]);
  if (!pack->template_size) json_object_set_new(keys, "chat_template", json_string("none"));
  if (!pack->has_tokenizer) json_object_set_new(keys, "tokenizer", json_string("none"));
  TextAssets assets;
  if (!compile_what_can_be(recipe, keys, &assets, error)) return false;
  size_t count = assets.stop_ids.count;
  *stops = (Stops){{assets.stop_ids.items, count, count}, assets.stop_strings.count > 0};
  return true;
}
