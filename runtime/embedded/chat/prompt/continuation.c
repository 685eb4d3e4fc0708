#include "runtime/embedded/chat/prompt/continuation.h"

#include "runtime/embedded/chat/template/interpreter.h"
#include "runtime/embedded/chat/template/text.h"

#include <string.h>

// Marks where to cut. A template that trims the blank after it would have trimmed the message's own too.
#define END_LABEL "_80417_END_"

const char *continued_field(Vm *vm, Value body) {
  Value value = read_key(vm, body, "continue_final_message");
  if (!is_given(value) || value.type == VALUE_BOOLEAN) return value_is_true(value) ? "content" : NULL;
  if (string_is(value, "content")) return "content";
  if (string_is(value, "reasoning_content")) return "reasoning_content";
  vm_reject(vm, "\"continue_final_message\" must be true, false, \"content\" or \"reasoning_content\"");
  return NULL;
}

static Value with_end_labelled(Vm *vm, Value variables, const char *field) {
  Value messages = member(variables, "messages");
  blame(vm, "continue_final_message");
  if (!messages.count) return variables;
  Value *last = &messages.items[messages.count - 1], text = member(*last, field);
  if (text.type != VALUE_STRING)
    return vm_reject(vm, "\"continue_final_message\" needs text in the last message's \"%s\"", field);
  bool is_reasoning = strcmp(field, "content") != 0;
  if (is_given(member(*last, "tool_calls")) || (is_reasoning && value_is_true(member(*last, "content"))))
    return vm_reject(vm, "\"continue_final_message\" would drop what follows the last message's \"%s\"",
                     field);
  Writer out = {0};
  write_string(vm, &out, text);
  write_ascii(vm, &out, END_LABEL " ");
  put_member(vm, last, field, written_string(vm, &out));
  if (is_reasoning) put_member(vm, last, "thinking", written_string(vm, &out));
  blame(vm, "messages");
  return variables;
}

Value continuation_render(Vm *vm, Template template, Value variables, const char *field) {
  Value output = template_run(vm, template.section, template.size, with_end_labelled(vm, variables, field));
  Value label = string_from_ascii(vm, END_LABEL);
  int64_t end = -1;
  for (int64_t at; !vm->status && (at = string_find(vm, output, label, (uint32_t)(end + 1))) >= 0;) end = at;
  if (end < 0)
    return vm_fail(vm, INGOT_ERROR_UNSUPPORTED,
                   "the chat template leaves out the \"%s\" that \"continue_final_message\" would continue",
                   field);
  bool is_trimmed = end + label.count == output.count || code_of(output.chars[end + label.count]) != ' ';
  while (is_trimmed && end && chat_is_space(code_of(output.chars[end - 1]))) end--;
  return string_slice(output, 0, (uint32_t)end);
}
