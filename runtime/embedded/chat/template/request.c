#include "runtime/embedded/chat/template/request.h"

#include "runtime/embedded/chat/template/json.h"
#include "runtime/embedded/chat/template/messages.h"
#include "runtime/embedded/chat/template/text.h"
#include "runtime/embedded/core/macros.h"

#include <string.h>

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
  Value listed = typed_key(vm, body, "messages", VALUE_LIST);
  uint32_t base = vm->height, index = 0;
  for (; index < listed.count; index++) vm_push(vm, listed.items[index]);
  for (size_t i = 0; i < request->message_count && !vm->status; i++, index++)
    vm_push(vm, read_message(vm, &request->messages[i], index));
  if (index == 0) vm_reject(vm, "the request has no \"messages\"");
  return vm_collect(vm, VALUE_LIST, base);
}

Value request_body(Vm *vm, const ingot_chat_request *request) {
  if (!request->json) return vm_collect(vm, VALUE_DICT, vm->height);
  Value text = string_from_utf8(vm, request->json, request->json_size);
  if (!is_given(text)) return vm_reject(vm, "the request is not valid JSON, since it is not valid UTF-8");
  enum { BYTE_ORDER_MARK = 0xFEFF }; // a request is often a file that Windows saved
  if (text.count && *text.chars == BYTE_ORDER_MARK) text = string_slice(text, 1, text.count);
  uint32_t error_at = 0;
  Value body = value_from_json(vm, text, &error_at);
  if (!is_given(body)) return vm_reject(vm, "the request is not valid JSON at character %u", error_at + 1);
  return body.type == VALUE_DICT ? body : vm_reject(vm, "the request must be a JSON object");
}

Value request_variables_from(Vm *vm, Value body, Value messages) {
  static const struct {
    char name[24];
    ValueType type;
  } KEYS[] = {{"tools", VALUE_LIST},
              {"documents", VALUE_LIST},
              {"add_generation_prompt", VALUE_BOOLEAN},
              {"enable_thinking", VALUE_BOOLEAN},
              {"reasoning_effort", VALUE_STRING}};
  Value variables = vm_collect(vm, VALUE_DICT, vm->height);
  put_member(vm, &variables, "tools", value_none());
  put_member(vm, &variables, "documents", value_none());
  put_member(vm, &variables, "add_generation_prompt", value_boolean(true));
  for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
    Value value = typed_key(vm, body, KEYS[i].name, KEYS[i].type);
    if (is_given(value)) put_member(vm, &variables, KEYS[i].name, value);
  }
  Value extra = typed_key(vm, body, "chat_template_kwargs", VALUE_DICT);
  if (dict_member(extra, "messages")) vm_reject(vm, "\"chat_template_kwargs\" cannot set \"messages\"");
  variables = dict_merged(vm, variables, extra);
  mark_plain(member(variables, "tools"));
  mark_plain(member(variables, "documents"));
  blame(vm, "messages");
  put_member(vm, &variables, "messages", messages_prepare(vm, messages));
  return variables;
}

Value request_variables(Vm *vm, const ingot_chat_request *request) {
  Value body = request_body(vm, request);
  return request_variables_from(vm, body, request_messages(vm, request, body));
}
