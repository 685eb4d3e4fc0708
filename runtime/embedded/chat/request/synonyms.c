#include "runtime/embedded/chat/request/synonyms.h"

#include "runtime/embedded/chat/reply/buffer.h"
#include "runtime/embedded/core/support.h"

static Value word(Vm *vm, const char *text) { return string_from_ascii(vm, text); }

static Value as_function(Vm *vm, Value function) {
  if (function.type != VALUE_DICT) return function;
  Value wrapped = dict_of(vm, "type", word(vm, "function"));
  put_member(vm, &wrapped, "function", function);
  return wrapped;
}

static Value as_tools(Vm *vm, Value functions) {
  if (functions.type != VALUE_LIST) return functions;
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < functions.count; i++) vm_push(vm, as_function(vm, functions.items[i]));
  return vm_collect(vm, VALUE_LIST, base);
}

static Value as_format(Vm *vm, Value schema) {
  Value format = dict_of(vm, "type", word(vm, "json_object"));
  put_member(vm, &format, "schema", schema);
  return format;
}

static const struct {
  const char *name, *meaning;
  Value (*convert)(Vm *vm, Value value);
} SYNONYMS[] = {
    {"n_cmpl", "n"},
    {"n_predict", "max_tokens"},
    {"max_new_tokens", "max_tokens"},
    {"repeat_penalty", "repetition_penalty"},
    {"stop_sequences", "stop"},
    {"thinking_budget_tokens", "thinking_budget"},
    {"thinking_token_budget", "thinking_budget"},
    {"reasoning_budget_tokens", "thinking_budget"},
    {"guided_choice", "choices"},
    {"guided_json", "response_format", as_format},
    {"json_schema", "response_format", as_format},
    {"functions", "tools", as_tools},
    {"function_call", "tool_choice", as_function},
};

const char *synonym_used(Value body, const char *key) {
  if (!key || is_given(member(body, key))) return key;
  for (size_t i = 0; i < COUNT_OF(SYNONYMS); i++)
    if (strcmp(key, SYNONYMS[i].meaning) == 0 && is_given(member(body, SYNONYMS[i].name)))
      return SYNONYMS[i].name;
  return key;
}

// A value that a client sends for want of any.
static bool is_blank_setting(Value value) {
  return !is_given(value) || (value.type == VALUE_LIST && !value.count) ||
         string_is(member(value, "type"), "text") || (value.type == VALUE_INTEGER && value.integer == -1);
}

static void rename_keys(Vm *vm, Value *body) {
  for (size_t i = 0; i < COUNT_OF(SYNONYMS); i++) {
    Value value = read_key(vm, *body, SYNONYMS[i].name), other = member(*body, SYNONYMS[i].meaning);
    if (is_given(value) && SYNONYMS[i].convert) value = SYNONYMS[i].convert(vm, value);
    if (is_blank_setting(value)) continue;
    if (!is_blank_setting(other) && !value_equal(vm, value, other))
      vm_reject(vm, "give \"%s\" or \"%s\", not both", SYNONYMS[i].name, SYNONYMS[i].meaning);
    put_member(vm, body, SYNONYMS[i].meaning, value);
  }
}

// vLLM's newer form of its "guided_" keys.
static void read_structured_outputs(Vm *vm, Value *body) {
  Value outputs = without_nulls(vm, typed_key(vm, *body, "structured_outputs", VALUE_DICT));
  for (uint32_t i = 0; i < outputs.count; i += 2) {
    Value key = outputs.items[i], value = outputs.items[i + 1];
    if (string_is(key, "json"))
      put_member(vm, body, "guided_json", value);
    else if (string_is(key, "choice"))
      put_member(vm, body, "guided_choice", value);
    else if (string_is(key, "json_object") && value_is_true(value))
      put_member(vm, body, "guided_json", dict_of(vm, "type", word(vm, "object")));
    else if (value_is_true(value))
      vm_fail(vm, INGOT_ERROR_UNSUPPORTED, "structured_outputs.%s is not supported", utf8_of(vm, key));
  }
}

// The template gets the word, but few know it. So the lower efforts are budgets too.
static void read_effort(Vm *vm, Value *body) {
  static const struct {
    char name[8];
    int16_t budget;
  } EFFORTS[] = {{"none", 0},  {"minimal", 256}, {"low", 1024}, {"medium", 8192},
                 {"high", -1}, {"xhigh", -1},    {"max", -1}};
  Value effort = read_key(vm, *body, "reasoning_effort");
  if (!is_given(effort)) return;
  for (size_t i = 0; i < COUNT_OF(EFFORTS); i++) {
    if (!string_is(effort, EFFORTS[i].name)) continue;
    Value defaults = dict_of(vm, "enable_thinking", value_boolean(EFFORTS[i].budget != 0));
    if (EFFORTS[i].budget)
      put_member(vm, &defaults, "thinking_budget", value_integer(EFFORTS[i].budget));
    else
      remove_member(vm, body, "reasoning_effort");
    *body = dict_merged(vm, defaults, *body);
    return;
  }
  vm_reject(vm, "the request's \"reasoning_effort\" must be none, minimal, low, medium, high, xhigh or max");
}

static Value name_of(Value tool) { return member(member(tool, "function"), "name"); }

static bool has_tool(Vm *vm, Value tools, Value name) {
  for (uint32_t i = 0; i < tools.count; i++)
    if (value_equal(vm, name_of(tools.items[i]), name)) return true;
  return false;
}

static Value allowed_tools(Vm *vm, Value tools, Value allowed) {
  for (uint32_t i = 0; i < allowed.count && !vm->status; i++)
    if (!has_tool(vm, tools, name_of(allowed.items[i])))
      vm_reject(vm, "\"tool_choice\" allows \"%s\", which is not in \"tools\"",
                utf8_of(vm, name_of(allowed.items[i])));
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < tools.count && !vm->status; i++)
    if (has_tool(vm, allowed, name_of(tools.items[i]))) vm_push(vm, tools.items[i]);
  return vm_collect(vm, VALUE_LIST, base);
}

// A model is not shown what it may not call, lest it be tempted.
static void narrow_tools(Vm *vm, Value *body) {
  Value tools = typed_key(vm, *body, "tools", VALUE_LIST), choice = read_key(vm, *body, "tool_choice");
  if (string_is(member(choice, "type"), "allowed_tools")) {
    Value allowed = member(choice, "allowed_tools"), list = member(allowed, "tools"),
          mode = member(allowed, "mode");
    if (list.type != VALUE_LIST || !(string_is(mode, "auto") || string_is(mode, "required"))) {
      vm_reject(vm, "tool_choice.allowed_tools needs \"tools\", and a \"mode\" of \"auto\" or \"required\"");
      return;
    }
    tools = allowed_tools(vm, tools, list);
    put_member(vm, body, "tool_choice", mode);
  }
  if (tools.count && !string_is(choice, "none"))
    put_member(vm, body, "tools", tools);
  else
    remove_member(vm, body, "tools");
}

Value synonyms_resolve(Vm *vm, Value body) {
  read_structured_outputs(vm, &body);
  rename_keys(vm, &body);
  read_effort(vm, &body);
  narrow_tools(vm, &body);
  if (value_is_true(member(body, "functions")))
    put_member(vm, &body, "parallel_tool_calls", value_boolean(false));
  if (value_is_true(read_key(vm, body, "continue_final_message"))) {
    if (value_is_true(member(body, "add_generation_prompt")))
      vm_reject(vm, "give \"continue_final_message\" or \"add_generation_prompt\", not both");
    put_member(vm, &body, "add_generation_prompt", value_boolean(false));
  }
  return body;
}
