#include "compiler/template/template.h"

#include "compiler/template/conv_template.h"
#include "compiler/template/jinja.h"
#include "compiler/template/template_stops.h"

#include <string.h>

// A token is written as its text, or as an object with the text under "content".
static void add_special_tokens(json_t *variables, json_t *config) {
  const char *key = NULL;
  json_t *value = NULL;
  json_object_foreach (config, key, value) {
    const char *suffix = strrchr(key, '_');
    json_t *text = json_is_object(value) ? json_object_get(value, "content") : value;
    if (suffix && strcmp(suffix, "_token") == 0 && json_is_string(text))
      json_object_set(variables, key, text);
  }
}

// As in transformers, special_tokens_map.json overrides only a config too old to list its added tokens.
static json_t *special_tokens(const TemplateSource *source) {
  json_t *variables = json_object(), *config = source->tokenizer_config;
  add_special_tokens(variables, source->special_tokens_map);
  add_special_tokens(variables, config);
  add_special_tokens(variables, json_object_get(config, "extra_special_tokens"));
  if (!json_object_get(config, "added_tokens_decoder"))
    add_special_tokens(variables, source->special_tokens_map);
  return variables;
}

// `templates` is a list of objects with a "name" and a "template", or an object by name.
static const char *named_template(json_t *templates, const char *name) {
  json_t *entry = NULL;
  size_t index = 0;
  json_array_foreach (templates, index, entry) {
    const char *entry_name = json_string_value(json_object_get(entry, "name"));
    if (entry_name && strcmp(entry_name, name) == 0)
      return json_string_value(json_object_get(entry, "template"));
  }
  return json_string_value(json_object_get(templates, name));
}

static bool compile_jinja(Arena *arena, const TemplateSource *source, json_t *configured, Bytes *section,
                          Error *error) {
  JinjaProgram programs[] = {
      {"tokenizer_config.json: chat_template 'tool_use'", NULL, "tools is not none"},
      {"tokenizer_config.json: chat_template", json_string_value(configured), NULL},
  };
  JinjaProgram *for_tools = &programs[0], *usual = &programs[1];
  if (source->jinja) {
    *usual = (JinjaProgram){source->jinja_name ? source->jinja_name : "chat template", source->jinja, NULL};
  } else if (!usual->source) {
    for_tools->source = named_template(configured, "tool_use");
    usual->source = named_template(configured, "default");
    if (!usual->source)
      return fail(error, "%s must be a string, or a list with one named 'default'", usual->name);
  }
  json_t *variables = special_tokens(source);
  bool compiled = for_tools->source ? jinja_compile(arena, for_tools, 2, variables, section, error)
                                    : jinja_compile(arena, usual, 1, variables, section, error);
  json_decref(variables);
  return compiled;
}

bool template_compile(Arena *arena, const TemplateSource *source, const Tokenizer *tokenizer,
                      ChatTemplate *result, Error *error) {
  *result = (ChatTemplate){0};
  if (source->conv_template) {
    if (!conv_template_compile(arena, source->conv_template, tokenizer, result, error)) return false;
    if (result->stop_ids.count || result->stop_strings.count) return true;
  } else {
    json_t *configured = json_object_get(source->tokenizer_config, "chat_template");
    bool absent = !configured || json_is_null(configured) ||
                  (json_is_string(configured) && !json_string_length(configured));
    if (!source->jinja && absent) return true;
    if (!compile_jinja(arena, source, configured, &result->section, error)) return false;
  }
  template_add_end_of_turn(arena, result, tokenizer);
  return true;
}
