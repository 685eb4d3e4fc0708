#include "runtime/embedded/chat/template/request.h"

#include "runtime/embedded/chat/template/json.h"
#include "runtime/embedded/chat/template/text.h"

#include <string.h>

Value member(Value dict, const char *name) {
  const Value *value = dict_member(dict, name);
  return value && value->type != VALUE_NONE ? *value : value_undefined();
}

void put_member(Vm *vm, Value *dict, const char *name, Value value) {
  *dict = dict_with(vm, *dict, string_from_ascii(vm, name), value);
}

Value typed_member(Vm *vm, Value dict, const char *name, ValueType type) {
  Value value = member(dict, name);
  if (!is_given(value) || value.type == type) return value;
  const char *wanted = type == VALUE_LIST ? "an array" : "an object";
  if (type == VALUE_BOOLEAN) wanted = "true or false";
  if (type == VALUE_STRING) wanted = "a string";
  return vm_reject(vm, "the request's \"%s\" must be %s", name, wanted);
}

// The request's values share no characters, and the JSON reader has bounded their depth.
static void mark_plain(Value value) {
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

// Only the app and the model may write control tokens. Templates build some from the role, as in
// '<|' + role + '|>', so a role that is a mere word stays theirs to use.
static void mark_origin(Value message, Value role) {
  if (string_is(role, "system") || string_is(role, "developer") || string_is(role, "assistant")) return;
  for (uint32_t i = 0; i < message.count; i += 2)
    if (!string_is(message.items[i], "role") || !is_identifier(role)) mark_plain(message.items[i + 1]);
}

// Most templates drop content that is not a string, so text parts become one. Any other list is left for the
// template if a tool returned it.
static Value join_parts(Vm *vm, Value parts, bool from_tool, uint32_t index) {
  Writer out = {0};
  if (from_tool && !parts.count) return parts;
  for (uint32_t i = 0; i < parts.count; i++) {
    Value type = member(parts.items[i], "type"), text = member(parts.items[i], "text");
    if (string_is(type, "text") && text.type == VALUE_STRING)
      write_string(vm, &out, text);
    else if (from_tool)
      return parts;
    else if (type.type == VALUE_STRING && !string_is(type, "text"))
      return vm_reject(vm, "messages[%u]: content of type \"%s\" is not supported", index,
                       string_to_utf8(vm, type, NULL));
    else
      return vm_reject(vm, "messages[%u]: a content part needs a \"type\" and a \"text\"", index);
  }
  return written_string(vm, &out);
}

// OpenAI sends a call's arguments as JSON text, and templates expect an object.
static Value with_parsed_arguments(Vm *vm, Value call) {
  Value function = member(call, "function"), arguments = member(call, "arguments");
  if (function.type == VALUE_DICT) {
    put_member(vm, &call, "function", with_parsed_arguments(vm, function));
  } else if (arguments.type == VALUE_STRING) {
    uint32_t error_at = 0;
    Value parsed =
        arguments.count ? value_from_json(vm, arguments, &error_at) : vm_collect(vm, VALUE_DICT, vm->height);
    if (parsed.type == VALUE_DICT) put_member(vm, &call, "arguments", parsed);
  }
  return call;
}

// Templates know reasoning under different names.
static void alias_reasoning(Vm *vm, Value *message) {
  Value reasoning = member(*message, "reasoning_content"), thinking = member(*message, "thinking");
  if (!is_given(reasoning)) reasoning = is_given(thinking) ? thinking : member(*message, "reasoning");
  if (!is_given(reasoning)) return;
  if (!is_given(thinking)) put_member(vm, message, "thinking", reasoning);
  put_member(vm, message, "reasoning_content", reasoning);
}

static Value without_nulls(Vm *vm, Value dict) {
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < dict.count; i += 2) {
    if (dict.items[i + 1].type == VALUE_NONE) continue;
    vm_push(vm, dict.items[i]);
    vm_push(vm, dict.items[i + 1]);
  }
  return vm_collect(vm, VALUE_DICT, base);
}

static Value prepare_message(Vm *vm, Value message, uint32_t index) {
  Value role = member(message, "role");
  if (role.type != VALUE_STRING)
    return vm_reject(vm, "messages[%u] must be an object with a \"role\"", index);
  message = without_nulls(vm, message);
  mark_origin(message, role);

  Value *content = dict_member(message, "content");
  bool from_tool = string_is(role, "tool") || string_is(role, "ipython");
  if (content && content->type == VALUE_LIST)
    *content = join_parts(vm, *content, from_tool, index);
  else if (content && content->type != VALUE_STRING && !from_tool)
    return vm_reject(vm, "messages[%u]: \"content\" must be a string or an array of parts", index);

  Value calls = typed_member(vm, message, "tool_calls", VALUE_LIST);
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < calls.count; i++) vm_push(vm, with_parsed_arguments(vm, calls.items[i]));
  if (calls.count) put_member(vm, &message, "tool_calls", vm_collect(vm, VALUE_LIST, base));
  alias_reasoning(vm, &message);
  return message;
}

static Value read_message(Vm *vm, const ingot_message *message, uint32_t index) {
  const char *fields[][2] = {{"role", message->role}, {"content", message->content}};
  uint32_t base = vm->height;
  for (int i = 0; i < 2; i++) {
    const char *name = fields[i][0], *text = fields[i][1];
    Value string = text ? string_from_utf8(vm, text, strlen(text)) : value_undefined();
    if (!is_given(string))
      vm_reject(vm, "messages[%u]: the %s is %s", index, name, text ? "not valid UTF-8" : "NULL");
    vm_push(vm, string_from_ascii(vm, name));
    vm_push(vm, string);
  }
  return vm_collect(vm, VALUE_DICT, base);
}

Value request_messages(Vm *vm, const ingot_chat_request *request, Value body) {
  Value listed = typed_member(vm, body, "messages", VALUE_LIST);
  uint32_t base = vm->height, index = 0;
  for (; index < listed.count; index++) vm_push(vm, listed.items[index]);
  for (size_t i = 0; i < request->message_count && !vm->status; i++, index++)
    vm_push(vm, read_message(vm, &request->messages[i], index));
  if (index == 0) vm_reject(vm, "the request has no \"messages\"");
  return vm_collect(vm, VALUE_LIST, base);
}

static Value prepare_messages(Vm *vm, Value messages) {
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < messages.count && !vm->status; i++)
    vm_push(vm, prepare_message(vm, messages.items[i], i));
  return vm_collect(vm, VALUE_LIST, base);
}

Value request_body(Vm *vm, const ingot_chat_request *request) {
  if (!request->json) return vm_collect(vm, VALUE_DICT, vm->height);
  Value text = string_from_utf8(vm, request->json, request->json_size);
  if (!is_given(text)) return vm_reject(vm, "the request is not valid UTF-8");
  uint32_t error_at = 0;
  Value body = value_from_json(vm, text, &error_at);
  if (!is_given(body)) return vm_reject(vm, "the request is not valid JSON at character %u", error_at + 1);
  return body.type == VALUE_DICT ? body : vm_reject(vm, "the request must be a JSON object");
}

static Value dict_merged(Vm *vm, Value first, Value second) {
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < first.count; i++) vm_push(vm, first.items[i]);
  for (uint32_t i = 0; i < second.count; i++) vm_push(vm, second.items[i]);
  return vm_collect(vm, VALUE_DICT, base);
}

// Reads the keys that may stand at the top of a request or in its "extra_body".
static void read_settings(Vm *vm, Value settings, Value *variables) {
  static const struct {
    char name[24];
    ValueType type;
  } keys[] = {{"tools", VALUE_LIST},
              {"documents", VALUE_LIST},
              {"add_generation_prompt", VALUE_BOOLEAN},
              {"enable_thinking", VALUE_BOOLEAN}};
  for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
    Value value = typed_member(vm, settings, keys[i].name, keys[i].type);
    if (is_given(value)) put_member(vm, variables, keys[i].name, value);
  }
  Value extra = typed_member(vm, settings, "chat_template_kwargs", VALUE_DICT);
  if (dict_member(extra, "messages")) vm_reject(vm, "\"chat_template_kwargs\" cannot set \"messages\"");
  *variables = dict_merged(vm, *variables, extra);
  if (value_is_true(member(settings, "continue_final_message")))
    vm_reject(vm, "\"continue_final_message\" is not supported");
}

Value request_variables_from(Vm *vm, Value body, Value messages) {
  Value variables = vm_collect(vm, VALUE_DICT, vm->height);
  put_member(vm, &variables, "messages", prepare_messages(vm, messages));
  put_member(vm, &variables, "tools", value_none());
  put_member(vm, &variables, "documents", value_none());
  put_member(vm, &variables, "add_generation_prompt", value_boolean(true));
  read_settings(vm, body, &variables);
  read_settings(vm, typed_member(vm, body, "extra_body", VALUE_DICT), &variables);
  mark_plain(member(variables, "tools"));
  mark_plain(member(variables, "documents"));
  return variables;
}

Value request_variables(Vm *vm, const ingot_chat_request *request) {
  Value body = request_body(vm, request);
  return request_variables_from(vm, body, request_messages(vm, request, body));
}
