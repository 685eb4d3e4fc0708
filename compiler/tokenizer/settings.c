#include "compiler/tokenizer/settings.h"

#include "compiler/base/path.h"

#include <stdlib.h>
#include <string.h>

#define END_OF_TEXT "<|endoftext|>"

// In the order in which new ones get their ids.
static const char *const TOKEN_NAMES[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                          "pad_token", "cls_token", "mask_token"};

static const struct {
  const char *name;
  const char *defaults[COUNT_OF(TOKEN_NAMES)];
} CLASSES[] = {
    [CLASS_GENERIC] = {""},
    [CLASS_GPT2] = {"GPT2Tokenizer", {END_OF_TEXT, END_OF_TEXT, END_OF_TEXT}},
    [CLASS_LLAMA] = {"LlamaTokenizer", {"<s>", "</s>", "<unk>"}},
    [CLASS_QWEN2] = {"Qwen2Tokenizer", {NULL, END_OF_TEXT, END_OF_TEXT, NULL, END_OF_TEXT}},
    [CLASS_XLM_ROBERTA] = {"XLMRobertaTokenizer"},
};

// transformers distrusts the class that these model types' checkpoints state.
static bool overrules_class(const char *model_type) {
  return !strcmp(model_type, "mistral") || !strcmp(model_type, "phi3") || !strcmp(model_type, "qwen2");
}

static TokenizerClass find_class(const json_t *config, const char *model_type) {
  const char *name = json_string_value(json_object_get(config, "tokenizer_class"));
  for (TokenizerClass class = CLASS_GPT2; name && class < COUNT_OF(CLASSES); class ++) {
    if (!starts_with(name, CLASSES[class].name)) continue; // "Fast" may follow
    return class == CLASS_LLAMA && overrules_class(model_type) ? CLASS_GENERIC : class;
  }
  return !name && !strcmp(model_type, "xlm-roberta") ? CLASS_XLM_ROBERTA : CLASS_GENERIC;
}

static json_t *content_of(json_t *token) {
  json_t *text = json_is_object(token) ? json_object_get(token, "content") : token;
  return json_string_length(text) ? text : NULL;
}

static void add_named(json_t *named, json_t *keys, bool by_suffix) {
  const char *key;
  json_t *token;
  json_object_foreach (keys, key, token)
    if ((!by_suffix || path_ends_with(key, "_token")) && content_of(token))
      json_object_set(named, key, token);
}

// special_tokens_map.json counts only beside a config that is too old to list its added tokens.
static void gather_special_tokens(TokenizerSettings *settings) {
  json_t *config = settings->config, *keys = job_keep(settings->job, json_object());
  json_t *map = json_object_get(config, "added_tokens_decoder") ? NULL : settings->special_tokens_map;
  for (size_t i = 0; i < COUNT_OF(TOKEN_NAMES); i++)
    json_object_set_new(keys, TOKEN_NAMES[i], json_pack("s?", CLASSES[settings->class].defaults[i]));
  json_object_update(keys, config);
  json_object_update(keys, map);
  json_t *extra = json_object_get(config, "extra_special_tokens");
  json_t *mapped_extra = json_object_get(map, "extra_special_tokens");
  add_named(settings->named, keys, true);
  add_named(settings->named, extra, false);
  add_named(settings->named, mapped_extra, false);

  json_t *list = json_array_size(extra) ? extra : json_object_get(config, "additional_special_tokens");
  json_array_extend(settings->listed, list ? list : json_object_get(map, "additional_special_tokens"));
  json_array_extend(settings->listed, mapped_extra);
}

bool tokenizer_settings_read(Checkpoint *source, const char *model_type, TokenizerSettings *settings,
                             Error *error) {
  Job *job = source->job;
  *settings = (TokenizerSettings){job, .named = job_keep(job, json_object())};
  settings->listed = job_keep(job, json_array());
  if (!checkpoint_json(source, "tokenizer_config.json", &settings->config, error) ||
      !checkpoint_json(source, "special_tokens_map.json", &settings->special_tokens_map, error))
    return false;
  settings->class = find_class(settings->config, model_type);
  gather_special_tokens(settings);
  return true;
}

json_t *tokenizer_settings_variables(const TokenizerSettings *settings) {
  json_t *variables = job_keep(settings->job, json_object()), *token;
  const char *name;
  json_object_foreach (settings->named, name, token) json_object_set(variables, name, content_of(token));
  return variables;
}

typedef struct {
  long long id;
  size_t order;
  json_t *token;
} Numbered;

static int compare_ids(const void *first, const void *second) {
  const Numbered *a = first;
  const Numbered *b = second;
  if (a->id != b->id) return a->id < b->id ? -1 : 1;
  return a->order < b->order ? -1 : 1;
}

// A copy with every option that has a default.
static json_t *complete(json_t *token, bool special) {
  special = special || json_is_true(json_object_get(token, "special"));
  json_t *entry = json_pack("{sO* sb}", "content", content_of(token), "normalized", !special);
  json_object_update(entry, token);
  json_object_set_new(entry, "special", json_boolean(special));
  return entry;
}

// Their stated ids only order them. Each gets the next id that is free.
static void add_numbered(Job *job, json_t *tokens, bool is_by_id, json_t *added) {
  LIST(Numbered) numbered = {0};
  const char *key;
  json_t *value;
  json_object_foreach (tokens, key, value) {
    Numbered each = {is_by_id ? strtoll(key, NULL, 10) : json_integer_value(value), numbered.count,
                     is_by_id ? value : job_keep(job, json_string(key))};
    PUSH(&job->arena, numbered, each);
  }
  if (numbered.count) qsort(numbered.items, numbered.count, sizeof *numbered.items, compare_ids);
  for (size_t i = 0; i < numbered.count; i++)
    if (content_of(numbered.items[i].token))
      json_array_append_new(added, complete(numbered.items[i].token, false));
}

// Gives each text its last entry, which is the one that counts.
static json_t *index_by_content(Job *job, json_t *added) {
  json_t *index = job_keep(job, json_object()), *entry;
  size_t i;
  json_array_foreach (added, i, entry)
    if (content_of(entry)) json_object_set(index, json_string_value(content_of(entry)), entry);
  return index;
}

static void add_special(json_t *token, json_t *added, json_t *index) {
  const char *text = json_string_value(content_of(token));
  json_t *entry = text ? json_object_get(index, text) : NULL;
  if (entry) {
    json_object_set_new(entry, "special", json_true());
  } else if (text) {
    json_array_append_new(added, entry = complete(token, true));
    json_object_set(index, text, entry);
  }
}

bool tokenizer_settings_add_tokens(const TokenizerSettings *settings, Checkpoint *source, json_t *json,
                                   Error *error) {
  Job *job = settings->job;
  if (!json_is_array(json_object_get(json, "added_tokens")))
    json_object_set_new(json, "added_tokens", json_array());
  json_t *added = json_object_get(json, "added_tokens"), *older = NULL, *token;
  json_t *decoder = json_object_get(settings->config, "added_tokens_decoder");
  if (!decoder && !checkpoint_json(source, "added_tokens.json", &older, error)) return false;
  const char *key;
  json_t *own = index_by_content(job, added);
  json_object_foreach (own, key, token) json_object_del(older, key); // it has no options to give them
  add_numbered(job, decoder ? decoder : older, decoder != NULL, added);

  json_t *index = index_by_content(job, added);
  json_object_foreach (settings->named, key, token) add_special(token, added, index);
  size_t i;
  json_array_foreach (settings->listed, i, token) add_special(token, added, index);
  json_object_set(json, "split_special_tokens", json_object_get(settings->config, "split_special_tokens"));
  return true;
}
