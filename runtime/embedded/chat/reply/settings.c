#include "runtime/embedded/chat/reply/settings.h"

#include <string.h>

enum { MOST_REPLIES = 128 };

// Each key stands between spaces. Those of the first list concern a server, and change no reply.
static const char PASSED_OVER[] =
    " model stream stream_options user metadata store service_tier safety_identifier prompt_cache_key ";
static const char COMMON_KEYS[] = " n seed temperature top_p top_k min_p presence_penalty frequency_penalty "
                                  "repetition_penalty logit_bias stop"
                                  " stop_token_ids ignore_eos max_tokens max_completion_tokens logprobs "
                                  "top_logprobs response_format choices skip_special_tokens"
                                  " extra_body ";
static const char CHAT_KEYS[] =
    " messages tools tool_choice parallel_tool_calls documents enable_thinking thinking_budget"
    " chat_template_kwargs add_generation_prompt continue_final_message ";

static bool is_known(Vm *vm, const char *key, const ingot_reply_options *options) {
  for (const char *const *own = options->own_keys; own && *own; own++)
    if (strcmp(key, *own) == 0) return true;
  const char *word = join_texts(vm, " ", key, " ");
  return !strchr(key, ' ') && (strstr(PASSED_OVER, word) || strstr(COMMON_KEYS, word) ||
                               strstr(options->raw ? " prompt " : CHAT_KEYS, word));
}

static void check_keys(Vm *vm, Value dict, const ingot_reply_options *options) {
  for (uint32_t i = 0; i < dict.count && !vm->status; i += 2) {
    const char *key = utf8_of(vm, dict.items[i]);
    if (dict.items[i + 1].type != VALUE_NONE && !is_known(vm, key, options))
      vm_fail(vm, INGOT_ERROR_UNSUPPORTED, "the request's \"%s\" is not supported", key);
  }
}

static Value flatten(Vm *vm, Value body, const ingot_reply_options *options) {
  Value extra = typed_member(vm, body, "extra_body", VALUE_DICT);
  check_keys(vm, body, options);
  check_keys(vm, extra, options);
  if (is_given(member(extra, "messages"))) vm_reject(vm, "\"extra_body\" cannot set \"messages\"");
  for (uint32_t i = 0; i < extra.count && !vm->status; i += 2)
    if (extra.items[i + 1].type != VALUE_NONE) body = dict_with(vm, body, extra.items[i], extra.items[i + 1]);
  put_member(vm, &body, "extra_body", value_none());
  return body;
}

int64_t integer_member(Vm *vm, Value dict, const char *name, int64_t least, int64_t most, int64_t otherwise) {
  Value value = member(dict, name);
  if (!is_given(value)) return otherwise;
  if (value.type == VALUE_INTEGER && value.integer >= least && value.integer <= most) return value.integer;
  vm_reject(vm, "the request's \"%s\" must be a whole number from %lld to %lld", name, (long long)least,
            (long long)most);
  return otherwise;
}

// A template may have no switch of its own, so "off" is also a budget of nothing.
static void read_thinking(Vm *vm, Settings *settings) {
  Value places[] = {settings->body, typed_member(vm, settings->body, "chat_template_kwargs", VALUE_DICT)};
  bool is_on = true;
  settings->thinking_budget = NO_BUDGET;
  for (int i = 0; i < 2; i++) {
    Value flag = typed_member(vm, places[i], "enable_thinking", VALUE_BOOLEAN);
    if (is_given(flag)) is_on = flag.integer;
    settings->thinking_budget =
        integer_member(vm, places[i], "thinking_budget", NO_BUDGET, UINT32_MAX, settings->thinking_budget);
  }
  if (!is_on) settings->thinking_budget = 0;
}

static Value read_schema(Vm *vm, Value format) {
  static const char ANY_OBJECT[] = "{\"type\": \"object\"}";
  Value type = member(format, "type");
  if (string_is(type, "json_object")) {
    Value text = typed_member(vm, format, "schema", VALUE_STRING); // WebLLM's form
    const char *json = is_given(text) ? utf8_of(vm, text) : ANY_OBJECT;
    Value schema = parse_json(vm, json, strlen(json));
    return is_given(schema) ? schema : vm_reject(vm, "response_format.schema is not valid JSON");
  }
  if (string_is(type, "json_schema")) {
    Value schema = member(member(format, "json_schema"), "schema");
    return is_given(schema) ? schema : vm_reject(vm, "response_format.json_schema needs a \"schema\"");
  }
  if (is_given(format) && !string_is(type, "text"))
    vm_reject(vm, "response_format.type must be \"text\", \"json_object\" or \"json_schema\", not \"%s\"",
              utf8_of(vm, type));
  return value_undefined();
}

static void read_format(Vm *vm, Settings *settings) {
  settings->schema = read_schema(vm, typed_member(vm, settings->body, "response_format", VALUE_DICT));
  Value choices = settings->choices = typed_member(vm, settings->body, "choices", VALUE_LIST);
  bool is_valid = choices.count || !is_given(choices);
  for (uint32_t i = 0; i < choices.count; i++) is_valid &= choices.items[i].type == VALUE_STRING;
  if (!is_valid) vm_reject(vm, "the request's \"choices\" must be one or more strings");
  if (is_given(choices) && is_given(settings->schema))
    vm_reject(vm, "give \"choices\" or a \"response_format\", not both");
}

static void check_combinations(Vm *vm, const Settings *settings) {
  if (is_constrained(settings) && settings->sampling.ignore_stop)
    vm_reject(vm, "a constrained reply must be able to end, so it cannot have \"ignore_eos\"");
  if (has_format(settings) && settings->tool_count && !settings->must_call &&
      has_bare_calls(&settings->syntax))
    vm_fail(vm, INGOT_ERROR_UNSUPPORTED,
            "this model's tool calls look like content, so a constrained reply needs a \"tool_choice\" other "
            "than \"auto\"");
}

void settings_read(Vm *vm, const ingot_pack *pack, Value body, const ingot_reply_options *options,
                   Settings *settings) {
  *settings = (Settings){.body = flatten(vm, body, options)};
  syntax_read(vm, options->raw ? NULL : pack, &settings->syntax);
  settings->n = (uint32_t)integer_member(vm, settings->body, "n", 1, MOST_REPLIES, 1);
  settings_read_sampling(vm, pack, options, settings);
  Value skips = typed_member(vm, settings->body, "skip_special_tokens", VALUE_BOOLEAN);
  settings->keeps_special_tokens = is_given(skips) && !skips.integer;
  read_thinking(vm, settings);
  settings_read_tools(vm, settings);
  read_format(vm, settings);
  check_combinations(vm, settings);
}
