#include "compiler/template/reply_syntax.h"

#include "compiler/template/stops.h"
#include "runtime/embedded/chat/reply/syntax.h"

#include <stdlib.h>
#include <string.h>

#define X(name) #name,
static const char *const TEXT_KEYS[] = {SYNTAX_TEXTS(X)}, *const LIST_KEYS[] = {SYNTAX_LISTS(X)};
static const char *const KEYS[] = {SYNTAX_TEXTS(X) SYNTAX_LISTS(X) NULL};
#undef X

static bool override_text(Field field, const char *key, json_t *syntax, Error *error) {
  if (!field_is_set(field)) return true;
  if (!json_is_string(field.value))
    return field_fail(field, error, "must be a text, not %s", field_text(field));
  json_object_set(syntax, key, field.value);
  return true;
}

static bool override_list(Field field, const char *key, json_t *syntax, Error *error) {
  if (!field_is_set(field)) return true;
  json_t *list = json_array();
  json_object_set_new(syntax, key, list);
  Field item;
  for (size_t i = 0; (item = field_item(field, i)).value; i++) {
    const char *text = "";
    if (!field_string(item, &text, error)) return false;
    json_array_append_new(list, json_string(text));
  }
  return true;
}

static bool is_visible(const json_t *syntax, const char *key) {
  const char *text = json_string_value(json_object_get(syntax, key));
  return text && text[strspn(text, BLANKS)];
}

// The keys of a group come together or not at all.
static bool check_groups(Field field, json_t *syntax, Error *error) {
  static const char *const GROUPS[][4] = {{"reasoning_open", "reasoning_close"},
                                          {"call_open", "call_middle"},
                                          {"argument_open", "argument_middle", "argument_close"},
                                          {"verbatim_open", "verbatim_close"}};
  for (size_t i = 0; i < COUNT_OF(GROUPS); i++) {
    if (!strcmp(GROUPS[i][0], "call_open") && is_visible(syntax, "string_quote")) continue; // no middle
    const char *present = NULL, *absent = NULL;
    for (const char *const *key = GROUPS[i]; *key; key++)
      *(is_visible(syntax, *key) ? &present : &absent) = *key;
    if (present && absent) return field_fail(field, error, "has %s, so it needs %s too", present, absent);
    for (const char *const *key = GROUPS[i]; *key && !present; key++) json_object_del(syntax, *key);
  }
  // Only JSON arguments show their own end.
  if (is_visible(syntax, "call_open") && is_visible(syntax, "argument_open") &&
      !is_visible(syntax, "call_close"))
    return field_fail(field, error, "has argument_open, so it needs call_close too");
  return true;
}

static bool apply_recipe(Field field, json_t *syntax, Error *error) {
  if (!field_is_set(field)) return true;
  if (!field_mapping(field, error) || !field_check_keys(field, KEYS, false, error)) return false;
  for (size_t i = 0; i < COUNT_OF(TEXT_KEYS); i++)
    if (!override_text(field_get(field, TEXT_KEYS[i]), TEXT_KEYS[i], syntax, error)) return false;
  for (size_t i = 0; i < COUNT_OF(LIST_KEYS); i++)
    if (!override_list(field_get(field, LIST_KEYS[i]), LIST_KEYS[i], syntax, error)) return false;
  return check_groups(field, syntax, error);
}

bool reply_syntax_compile(Recipe *recipe, TextAssets *assets, Error *error) {
  Arena *arena = &recipe->job->arena;
  Field field = field_get(recipe->root, "reply_syntax");
  if (field_is_word(field, "none")) return true;
  if (!assets->template_section.count)
    return !field_is_set(field) || field_fail(field, error, "needs a chat template");
  ChatTemplate stops = {0};
  json_t *syntax = job_keep(
      recipe->job, reply_syntax_derive(arena, &assets->template_section, &assets->tokenizer, &stops));
  stops_add_from_template(arena, assets, &stops);
  if (!apply_recipe(field, syntax, error)) return false;
  char *text = json_object_size(syntax) ? json_dumps(syntax, JSON_SORT_KEYS) : NULL;
  if (text) bytes_append(arena, &assets->syntax_section, text, strlen(text));
  free(text);
  return true;
}
