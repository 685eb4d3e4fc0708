#include "compiler/template/conv_template.h"

#include "compiler/template/conv_presets.h"
#include "compiler/template/jinja.h"
#include "compiler/template/template_stops.h"

// MLC's prompt assembly. Placeholders are replaced only in the template's own text, never in a message.
// Finding the last {function_string} takes a first pass that counts them.
static const char assembly[] =
    "{% set conv = conv_template %}\n"
    "{% set placeholders = namespace(seen=0, total=0) %}\n"
    "{% macro own(text) %}\n"
    "  {% for part in text.split('{function_string}') %}\n"
    "    {% if not loop.first %}\n"
    "      {% set placeholders.seen = placeholders.seen + 1 %}\n"
    "      {{- conv.function_string if placeholders.seen == placeholders.total -}}\n"
    "    {% endif %}\n"
    "    {{- part -}}\n"
    "  {% endfor %}\n"
    "{% endmacro %}\n"
    "{% macro fill(text, placeholder, content, content_is_own=false) %}\n"
    "  {% for part in text.split(placeholder) %}\n"
    "    {{- (own(content) if content_is_own else content) if not loop.first }}{{ own(part) -}}\n"
    "  {% endfor %}\n"
    "{% endmacro %}\n"

    "{% set has_system = messages[0].role in ('system', 'developer') %}\n"
    "{% set system = messages[0].content | default('') if has_system else conv.system_message %}\n"
    "{% set shows_system = (system or conv.render_empty_system_message)\n"
    "                      and conv.system_template.replace('{system_message}', system) %}\n"
    "{% set turns = conv.messages + (messages[1:] if has_system else messages) %}\n"
    "{% set last_user = namespace(index=-1) %}\n"
    "{% for turn in turns %}\n"
    "  {% if turn.role == 'user' %}{% set last_user.index = loop.index0 %}{% endif %}\n"
    "  {% if turn.role not in conv.roles %}\n"
    "    {{- raise_exception('its conv_template has no role \"' + turn.role + '\" after the start'\n"
    "                        if turn.role == 'system' else\n"
    "                        'its conv_template has no role \"' + turn.role + '\"') -}}\n"
    "  {% endif %}\n"
    "{% endfor %}\n"
    "{% if tools or turns | selectattr('tool_calls') | list %}\n"
    "  {{- raise_exception('a conv_template has no form for tools or their calls') -}}\n"
    "{% endif %}\n"

    "{% macro prompt() %}\n"
    "  {{- fill(conv.system_template, '{system_message}', system, not has_system) if shows_system -}}\n"
    "  {% for turn in turns %}\n"
    "    {% set content = turn.content | default('') %}\n"
    "    {% if conv.strip_reasoning_in_history and turn.role == 'assistant'\n"
    "          and loop.index0 < last_user.index and '</think>' in content %}\n"
    "      {% set content = content.split('</think>')[-1].lstrip('\\n') %}\n"
    "    {% endif %}\n"
    "    {% if conv.add_role_after_system_message or not (loop.first and shows_system) %}\n"
    "      {{- own(conv.roles[turn.role] + conv.role_content_sep) -}}\n"
    "    {% endif %}\n"
    "    {% set placeholder = '{' + turn.role + '_message}' %}\n"
    "    {{- fill(conv.role_templates.get(turn.role, placeholder), placeholder, content) -}}\n"
    "    {{- own(conv.seps[-1] if turn.role == 'assistant' else conv.seps[0]) -}}\n"
    "  {% endfor %}\n"
    "  {{- own(conv.roles.assistant + conv.role_empty_sep) if add_generation_prompt -}}\n"
    "{% endmacro %}\n"
    "{% if conv.function_string %}\n"
    "  {% set first_pass = prompt() %}\n"
    "  {% set placeholders.total = placeholders.seen %}\n"
    "  {% set placeholders.seen = 0 %}\n"
    "{% endif %}\n"
    "{{ conv.prefix }}{{ prompt() }}";

static const char *kind_of(const json_t *value) {
  if (json_is_boolean(value)) return "true or false";
  if (json_is_array(value)) return "a list";
  return json_is_object(value) ? "a mapping" : "a string";
}

static bool apply_overrides(json_t *conv, json_t *given, Error *error) {
  const char *key = NULL;
  json_t *value = NULL;
  json_object_foreach (given, key, value) {
    const json_t *old = json_object_get(conv, key);
    if (!old && json_is_null(value)) continue;
    if (!old) return fail(error, "the key '%s' is not supported", key);
    if (json_is_null(value)) {
      if (json_is_array(old)) json_object_set_new(conv, key, json_array());
      continue;
    }
    bool same_kind =
        json_typeof(old) == json_typeof(value) || (json_is_boolean(old) && json_is_boolean(value));
    if (!same_kind) return fail(error, "'%s' must be %s", key, kind_of(old));
    json_object_set(conv, key, value);
  }
  return true;
}

// In an object that spells the whole template out, the name is only a label.
static bool resolve(Arena *arena, json_t *given, json_t *conv, Error *error) {
  if (!json_is_string(given) && !json_is_object(given)) return fail(error, "must be a name or a mapping");
  const char *name = json_string_value(json_is_string(given) ? given : json_object_get(given, "name"));
  bool usable = json_object_get(given, "roles") && json_object_get(given, "seps");
  bool whole = usable && json_object_get(given, "system_template");
  json_t *preset = name && !whole ? conv_preset(name) : NULL;
  if (!preset && !usable)
    return fail(error, "%s; name one of %s, or give 'roles' and 'seps'",
                name ? arena_format(arena, "the template '%s' is not known", name) : "there is no 'name'",
                conv_preset_names(arena));
  if (preset) json_object_update_new(conv, preset);
  return apply_overrides(conv, given, error);
}

static bool check_items(json_t *conv, const char *key, json_type type, Error *error) {
  json_t *container = json_object_get(conv, key), *item = NULL;
  const char *name = NULL;
  size_t index = 0;
  bool sound = true;
  json_array_foreach (container, index, item) sound &= json_typeof(item) == type;
  json_object_foreach (container, name, item) sound &= json_typeof(item) == type;
  return sound || fail(error, "'%s' must hold only %s", key, type == JSON_STRING ? "strings" : "integers");
}

static bool check(json_t *conv, Error *error) {
  static const char *const of_strings[] = {"roles", "role_templates", "seps", "stop_str"};
  for (size_t i = 0; i < COUNT_OF(of_strings); i++)
    if (!check_items(conv, of_strings[i], JSON_STRING, error)) return false;
  const json_t *roles = json_object_get(conv, "roles");
  if (!json_object_get(roles, "user") || !json_object_get(roles, "assistant"))
    return fail(error, "'roles' needs both 'user' and 'assistant'");
  size_t separators = json_array_size(json_object_get(conv, "seps"));
  if (separators < 1 || separators > 2) return fail(error, "'seps' must hold one or two strings");
  return check_items(conv, "system_prefix_token_ids", JSON_INTEGER, error) &&
         check_items(conv, "stop_token_ids", JSON_INTEGER, error);
}

// Turns the [role, content] pairs that start every conversation into messages.
static bool convert_messages(json_t *conv, Error *error) {
  json_t *messages = json_array(), *pair = NULL;
  size_t index = 0;
  json_array_foreach (json_object_get(conv, "messages"), index, pair) {
    const char *role = NULL, *content = NULL;
    if (json_unpack(pair, "[ss!]", &role, &content) != 0 ||
        !json_object_get(json_object_get(conv, "roles"), role)) {
      json_decref(messages);
      return fail(error, "'messages' must hold pairs of a listed role and its text");
    }
    json_array_append_new(messages, json_pack("{ssss}", "role", role, "content", content));
  }
  json_object_set_new(conv, "messages", messages);
  return true;
}

// The prompt starts with the text of these ids. Only an added token is sure to come back as the same id.
static bool add_prefix(Arena *arena, json_t *conv, const Tokenizer *tokenizer, Error *error) {
  const char *prefix = "";
  json_t *id = NULL;
  size_t index = 0;
  json_array_foreach (json_object_get(conv, "system_prefix_token_ids"), index, id) {
    const Token *token = tokenizer_token(tokenizer, json_integer_value(id));
    if (!token || !token->added)
      return fail(error, "system_prefix_token_ids: %lld %s", json_integer_value(id),
                  token ? "is ordinary text, not an added token" : "has no token");
    prefix = arena_format(arena, "%s%s", prefix, token->text);
  }
  json_object_set_new(conv, "prefix", json_string(prefix));
  return true;
}

// Ids are often copied from a model with another vocabulary, and would then end replies at some common text.
static bool add_stops(Arena *arena, json_t *conv, bool ids_given, const Tokenizer *tokenizer,
                      ChatTemplate *result, Error *error) {
  json_t *item = NULL;
  size_t index = 0;
  json_array_foreach (json_object_get(conv, "stop_token_ids"), index, item) {
    json_int_t id = json_integer_value(item);
    const Token *token = tokenizer_token(tokenizer, id);
    if (!token && ids_given) return fail(error, "stop_token_ids: %lld has no token", id);
    if (token && token_is_marker(token))
      PUSH(arena, result->stop_ids, (uint32_t)id);
    else
      PUSH(arena, result->notes,
           arena_format(arena, "conv_template: stop token %lld %s, so it is left out of the stops", id,
                        token ? "is ordinary text" : "has no token"));
  }
  json_array_foreach (json_object_get(conv, "stop_str"), index, item)
    template_add_stop(arena, result, tokenizer, json_string_value(item));
  return true;
}

bool conv_template_compile(Arena *arena, json_t *given, const Tokenizer *tokenizer, ChatTemplate *result,
                           Error *error) {
  json_t *conv = conv_defaults();
  json_t *variables = json_pack("{so}", "conv_template", conv);
  bool ids_given = json_object_get(given, "stop_token_ids") != NULL;
  bool compiled =
      resolve(arena, given, conv, error) && check(conv, error) && convert_messages(conv, error) &&
      add_prefix(arena, conv, tokenizer, error) &&
      add_stops(arena, conv, ids_given, tokenizer, result, error) &&
      jinja_compile(arena, &(JinjaProgram){.source = assembly}, 1, variables, &result->section, error);
  json_decref(variables);
  return compiled;
}
