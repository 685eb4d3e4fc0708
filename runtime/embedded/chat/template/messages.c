#include "runtime/embedded/chat/template/messages.h"

#include "runtime/embedded/chat/template/json.h"
#include "runtime/embedded/chat/template/text.h"

bool has_role(Value message, const char *role) { return string_is(member(message, "role"), role); }

// The request's values share no characters, and the JSON reader has bounded their depth.
void mark_plain(Value value) {
  if (value.type == VALUE_STRING)
    for (uint32_t i = 0; i < value.count; i++) value.chars[i] |= CHAR_PLAIN;
  if (value.type == VALUE_LIST || value.type == VALUE_DICT)
    for (uint32_t i = 0; i < value.count; i++) mark_plain(value.items[i]);
}

static bool is_identifier(Value string) {
  for (uint32_t i = 0; i < string.count; i++) {
    uint32_t code = code_of(string.chars[i]);
    if (!(code >= 'a' && code <= 'z') && !(code >= 'A' && code <= 'Z') && !is_digit(code) && code != '_')
      return false;
  }
  return true;
}

// Templates build some control tokens from the role, as in '<|' + role + '|>', so a role that is a mere word
// stays theirs to use. The system's content is the app's, and may hold a model's switches.
static void mark_origin(Value message) {
  for (uint32_t i = 0; i < message.count; i += 2) {
    Value key = message.items[i], value = message.items[i + 1];
    if (string_is(key, "role") && is_identifier(value)) continue;
    if (!string_is(key, "content") || !has_role(message, "system")) mark_plain(value);
  }
}

// Most templates drop content that is not a string, so text parts become one. Any other list is left for the
// template if a tool returned it.
static Value join_parts(Vm *vm, Value parts, bool from_tool, uint32_t index) {
  Writer out = {0};
  if (from_tool && !parts.count) return parts;
  for (uint32_t i = 0; i < parts.count; i++) {
    Value type = member(parts.items[i], "type");
    bool is_refusal = string_is(type, "refusal"), is_text = is_refusal || string_is(type, "text");
    Value text = member(parts.items[i], is_refusal ? "refusal" : "text");
    if (is_text && text.type == VALUE_STRING)
      write_string(vm, &out, text);
    else if (from_tool)
      return parts;
    else if (type.type == VALUE_STRING && !is_text)
      return vm_reject(vm, "messages[%u]: content of type \"%s\" is not supported", index,
                       string_to_utf8(vm, type, NULL));
    else
      return vm_reject(vm, "messages[%u]: a content part needs a \"type\" and a \"text\"", index);
  }
  return written_string(vm, &out);
}

static void prepare_content(Vm *vm, Value *message, uint32_t index) {
  Value content = member(*message, "content"), refusal = typed_member(vm, *message, "refusal", VALUE_STRING);
  bool from_tool = has_role(*message, "tool") || has_role(*message, "ipython");
  if (content.type == VALUE_LIST)
    content = join_parts(vm, content, from_tool, index);
  else if (!is_given(content))
    content = dict_member(*message, "tool_calls") ? value_none() : string_from_ascii(vm, "");
  else if (content.type != VALUE_STRING && !from_tool)
    vm_reject(vm, "messages[%u]: \"content\" must be a string or an array of parts", index);
  if (refusal.count && !from_tool) {
    Writer both = {0};
    write_string(vm, &both, content);
    write_string(vm, &both, refusal);
    content = written_string(vm, &both);
  }
  put_member(vm, message, "content", content);
}

// OpenAI sends a call's arguments as JSON text, and templates expect an object.
static Value prepare_function(Vm *vm, Value function) {
  function = without_nulls(vm, function);
  Value arguments = member(function, "arguments"), parsed = value_undefined();
  uint32_t error_at = 0;
  if (!value_is_true(arguments))
    parsed = vm_collect(vm, VALUE_DICT, vm->height);
  else if (arguments.type == VALUE_STRING)
    parsed = value_from_json(vm, arguments, &error_at);
  if (parsed.type == VALUE_DICT) put_member(vm, &function, "arguments", parsed);
  return function;
}

static Value prepare_call(Vm *vm, Value call, uint32_t index) {
  Value function = member(call, "function");
  if (call.type != VALUE_DICT || is_given(member(call, "custom")))
    return vm_reject(vm, "messages[%u]: \"tool_calls\" may hold only calls of functions", index);
  if (function.type != VALUE_DICT) return prepare_function(vm, call);
  call = without_nulls(vm, call);
  put_member(vm, &call, "function", prepare_function(vm, function));
  return call;
}

// Templates take the mere presence of "tool_calls" for a call.
static void prepare_calls(Vm *vm, Value *message, uint32_t index) {
  Value calls = typed_member(vm, *message, "tool_calls", VALUE_LIST);
  Value legacy = typed_member(vm, *message, "function_call", VALUE_DICT);
  if (!calls.count && legacy.count) {
    Value call = dict_of(vm, "type", string_from_ascii(vm, "function"));
    put_member(vm, &call, "function", legacy);
    calls = list_of(vm, call);
  }
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < calls.count; i++) vm_push(vm, prepare_call(vm, calls.items[i], index));
  put_member(vm, message, "tool_calls", vm_collect(vm, VALUE_LIST, base));
  if (!calls.count) remove_member(vm, message, "tool_calls");
  remove_member(vm, message, "function_call");
}

// Templates know reasoning under different names.
static void alias_reasoning(Vm *vm, Value *message) {
  Value reasoning = member(*message, "reasoning_content"), thinking = member(*message, "thinking");
  if (!is_given(reasoning)) reasoning = is_given(thinking) ? thinking : member(*message, "reasoning");
  if (!is_given(reasoning)) return;
  if (!is_given(thinking)) put_member(vm, message, "thinking", reasoning);
  put_member(vm, message, "reasoning_content", reasoning);
}

static Value prepare_message(Vm *vm, Value message, uint32_t index) {
  if (member(message, "role").type != VALUE_STRING)
    return vm_reject(vm, "messages[%u] must be an object with a \"role\"", index);
  if (is_given(member(message, "audio")))
    return vm_reject(vm, "messages[%u]: \"audio\" is not supported", index);
  message = without_nulls(vm, message);
  if (has_role(message, "developer")) put_member(vm, &message, "role", string_from_ascii(vm, "system"));
  if (has_role(message, "function")) put_member(vm, &message, "role", string_from_ascii(vm, "tool"));
  mark_origin(message);
  if (dict_member(message, "tool_calls") || dict_member(message, "function_call"))
    prepare_calls(vm, &message, index);
  prepare_content(vm, &message, index);
  alias_reasoning(vm, &message);
  return message;
}

Value messages_prepare(Vm *vm, Value messages) {
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < messages.count && !vm->status; i++)
    vm_push(vm, prepare_message(vm, messages.items[i], i));
  return vm_collect(vm, VALUE_LIST, base);
}
