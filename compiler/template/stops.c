#include "compiler/template/stops.h"

#include "compiler/template/template_stops.h"

#include <string.h>

enum { MAX_LISTED = 256 }; // each is sought in the vocabulary, and then in every reply

static bool has_id(const TextAssets *assets, uint32_t id) {
  for (size_t i = 0; i < assets->stop_ids.count; i++)
    if (assets->stop_ids.items[i] == id) return true;
  return false;
}

static void insert_id(Arena *arena, TextAssets *assets, uint32_t id) {
  if (has_id(assets, id)) return;
  PUSH(arena, assets->stop_ids, id);
  uint32_t *ids = assets->stop_ids.items;
  for (size_t i = assets->stop_ids.count - 1; i && ids[i - 1] > id; i--) {
    ids[i] = ids[i - 1];
    ids[i - 1] = id;
  }
}

static void insert_string(Arena *arena, TextAssets *assets, const char *text) {
  for (size_t i = 0; i < assets->stop_strings.count; i++)
    if (!strcmp(assets->stop_strings.items[i], text)) return;
  PUSH(arena, assets->stop_strings, text);
}

void stops_add_from_template(Arena *arena, TextAssets *assets, const ChatTemplate *compiled) {
  for (size_t i = 0; i < compiled->stop_ids.count; i++) insert_id(arena, assets, compiled->stop_ids.items[i]);
  for (size_t i = 0; i < compiled->stop_strings.count; i++)
    insert_string(arena, assets, compiled->stop_strings.items[i]);
}

static void add_eos_token(Job *job, TextAssets *assets, const json_t *config, const char *file) {
  const json_t *token = json_object_get(config, "eos_token");
  const char *text = json_string_value(json_is_object(token) ? json_object_get(token, "content") : token);
  uint32_t id;
  if (!text || !text[0]) return;
  if (tokenizer_find(&assets->tokenizer, text, &id))
    insert_id(&job->arena, assets, id);
  else
    job_note(job, arena_format(&job->arena, "%s: eos_token %s is not a token, so it is left out of the stops",
                               file, text));
}

static void note_ordinary(Field field, uint32_t id, const Token *token, const char *consequence) {
  Field text = {field.document, field.path, job_keep(field.document->job, json_string(token->text))};
  field_note(field, "%u is ordinary text (%s), %s", id, text.value ? field_text(text) : "part of a character",
             consequence);
}

// A checkpoint's files cannot always be edited, so only the recipe's own ids can fail the compile. Only an id
// that a person wrote is trusted to mean ordinary text; MLC writes 2 when it knows no better.
static bool add_id(const Recipe *recipe, TextAssets *assets, Field field, Error *error) {
  uint32_t id = 0;
  if (!field_is_set(field) || field_equals(field, -1)) return true;
  if (!field_integer(field, 0, INT32_MAX, &id, error)) return false;
  if (has_id(assets, id)) return true;
  bool in_recipe = field.document == recipe->root.document;
  const Token *token = assets->has_tokenizer ? tokenizer_token(&assets->tokenizer, id) : NULL;
  if (assets->has_tokenizer ? !token : id >= recipe->model.vocab_size) {
    if (in_recipe) return field_fail(field, error, "%u has no token", id);
    field_note(field, "%u has no token, so it is left out of the stops", id);
    return true;
  }
  if (token && !token_is_marker(token)) {
    bool meant = in_recipe && (!recipe->is_mlc || field_is_from_flag(field));
    note_ordinary(field, id, token, meant ? "and replies will end at it" : "so it is left out of the stops");
    if (!meant) return true;
  }
  insert_id(&recipe->job->arena, assets, id);
  return true;
}

static bool add_ids(const Recipe *recipe, TextAssets *assets, Field list, Error *error) {
  Field item;
  for (size_t i = 0; (item = field_item(list, i)).value; i++)
    if (!add_id(recipe, assets, item, error)) return false;
  return true;
}

static bool add_strings(Arena *arena, TextAssets *assets, Field list, Error *error) {
  ChatTemplate found = {0};
  Field item;
  for (size_t i = 0; assets->has_tokenizer && (item = field_item(list, i)).value; i++) {
    const char *text = NULL;
    if (!field_string(item, &text, error)) return false;
    if (text) template_add_stop(arena, &found, &assets->tokenizer, text);
  }
  stops_add_from_template(arena, assets, &found);
  return true;
}

bool stops_are_all_of(Field conv_template) {
  size_t stop_keys = (field_get(conv_template, "stop_token_ids").value != NULL) +
                     (field_get(conv_template, "stop_str").value != NULL);
  return stop_keys && stop_keys == json_object_size(conv_template.value);
}

bool stops_check_lists(const Recipe *recipe, Error *error) {
  Field conv = field_get(recipe->root, "conv_template"), patch = field_get(recipe->root, "conv_config");
  const Field mappings[] = {conv, patch, recipe->root, recipe->generation, recipe->config};
  static const char *const KEYS[] = {"stop_token_ids", "stop_str", "eos_token_id", "stop_strings"};
  for (size_t i = 0; i < COUNT_OF(mappings); i++) {
    for (size_t j = 0; j < COUNT_OF(KEYS); j++) {
      Field list = field_get(mappings[i], KEYS[j]);
      if (json_array_size(list.value) > MAX_LISTED)
        return field_fail(list, error, "has more than %d items", MAX_LISTED);
    }
  }
  return true;
}

bool stops_gather(const Recipe *recipe, TextAssets *assets, Error *error) {
  Job *job = recipe->job;
  add_eos_token(job, assets, assets->tokenizer_config, "tokenizer_config.json");
  add_eos_token(job, assets, assets->special_tokens_map, "special_tokens_map.json");
  Field conv = field_get(recipe->root, "conv_template");
  if (!stops_are_all_of(conv)) conv = (Field){0}; // the template's compiler has read it
  if (!add_ids(recipe, assets, field_get(conv, "stop_token_ids"), error) ||
      !add_ids(recipe, assets, field_get(recipe->root, "eos_token_id"), error) ||
      !add_ids(recipe, assets, field_get(recipe->generation, "eos_token_id"), error) ||
      !add_ids(recipe, assets, field_get(recipe->config, "eos_token_id"), error) ||
      (recipe->model.wrapper.value &&
       !add_ids(recipe, assets, field_get(recipe->model.file, "eos_token_id"), error)) ||
      !add_strings(&job->arena, assets, field_get(conv, "stop_str"), error) ||
      !add_strings(&job->arena, assets, field_get(recipe->generation, "stop_strings"), error))
    return false;
  if (!assets->stop_ids.count && !assets->stop_strings.count)
    job_note(job, "nothing names a stop token, so replies run to their length limit; set eos_token_id");
  return true;
}
