#include "compiler/template/template.h"

#include "compiler/template/conv_template.h"
#include "compiler/template/jinja.h"
#include "compiler/template/template_stops.h"

#include <string.h>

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

static bool compile_jinja(Arena *arena, const TemplateSource *source, Bytes *section, Error *error) {
  const char *name = arena_format(arena, "%s: chat_template", source->configured_in);
  JinjaProgram programs[] = {
      {source->tool_use_name, source->tool_use, "tools is not none"},
      {name, json_string_value(source->configured), NULL},
  };
  JinjaProgram *for_tools = &programs[0], *usual = &programs[1];
  if (source->jinja) {
    *usual = (JinjaProgram){source->jinja_name, source->jinja, NULL};
  } else if (!usual->source) {
    if (!for_tools->source) {
      for_tools->name = arena_format(arena, "%s 'tool_use'", name);
      for_tools->source = named_template(source->configured, "tool_use");
    }
    usual->source = named_template(source->configured, "default");
    if (!usual->source) return fail(error, "%s must be a string, or a list with one named 'default'", name);
  }
  return for_tools->source ? jinja_compile(arena, for_tools, 2, source->variables, section, error)
                           : jinja_compile(arena, usual, 1, source->variables, section, error);
}

bool template_compile(Arena *arena, const TemplateSource *source, const Tokenizer *tokenizer,
                      ChatTemplate *result, Error *error) {
  *result = (ChatTemplate){0};
  if (source->conv_template) {
    if (!conv_template_compile(arena, source->conv_template, tokenizer, result, error)) return false;
    if (result->stop_ids.count || result->stop_strings.count) return true;
  } else {
    if (!source->jinja && !source->configured) return true;
    if (!compile_jinja(arena, source, &result->section, error)) return false;
  }
  template_add_end_of_turn(arena, result, tokenizer);
  return true;
}
