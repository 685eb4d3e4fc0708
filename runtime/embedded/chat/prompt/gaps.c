#include "runtime/embedded/chat/prompt/gaps.h"

#include "runtime/embedded/chat/reply/buffer.h"

#include <string.h>

static void start_paragraph(Vm *vm, Writer *out, const char *heading) {
  if (out->count) write_ascii(vm, out, "\n\n");
  write_ascii(vm, out, heading);
}

static void write_text_or_json(Vm *vm, Writer *out, Value value) {
  write_string(vm, out, value.type == VALUE_STRING ? value : json_string_of(vm, value));
}

// One on each line.
static void write_functions(Vm *vm, Writer *out, const char *heading, Value list) {
  start_paragraph(vm, out, heading);
  for (uint32_t i = 0; i < list.count; i++) {
    Value function = member(list.items[i], "function");
    write_char(vm, out, '\n');
    write_text_or_json(vm, out, is_given(function) ? function : list.items[i]);
  }
}

static void write_utf8(Vm *vm, Writer *out, const char *text) {
  write_string(vm, out, string_from_utf8(vm, text, strlen(text)));
}

static void write_arguments(Vm *vm, Writer *out, const Syntax *syntax, Value arguments) {
  bool is_python = syntax->style == CALLS_IN_PYTHON;
  if (arguments.type != VALUE_DICT || (!is_python && syntax->style != CALLS_WITH_TAGS)) {
    write_text_or_json(vm, out, arguments);
    return;
  }
  for (uint32_t i = 0; i < arguments.count; i += 2) {
    write_utf8(vm, out, is_python && i ? ", " : syntax->argument_open);
    write_string(vm, out, arguments.items[i]);
    write_utf8(vm, out, is_python ? "=" : syntax->argument_middle);
    write_text_or_json(vm, out,
                       is_python ? json_string_of(vm, arguments.items[i + 1]) : arguments.items[i + 1]);
    write_utf8(vm, out, syntax->argument_close);
  }
}

// As the model itself writes them, if that is known, so that it goes on doing so.
static void write_calls(Vm *vm, Writer *out, const Syntax *syntax, Value calls) {
  if (!*syntax->call_open) {
    write_functions(vm, out, "Tool calls:", calls);
    return;
  }
  bool is_joined = *syntax->call_joint;
  if (out->count) write_char(vm, out, '\n');
  for (uint32_t i = 0; i < calls.count; i++) {
    Value function = member(calls.items[i], "function");
    if (function.type != VALUE_DICT) function = calls.items[i];
    if (i) write_utf8(vm, out, is_joined ? syntax->call_joint : syntax->call_separator);
    if (!i || !is_joined) write_utf8(vm, out, syntax->call_open);
    write_text_or_json(vm, out, member(function, "name"));
    write_utf8(vm, out, syntax->call_middle);
    write_arguments(vm, out, syntax, member(function, "arguments"));
    if (i + 1 == calls.count || !is_joined) write_utf8(vm, out, syntax->call_close);
  }
}

static void write_document(Vm *vm, Writer *out, Value document, uint32_t number) {
  start_paragraph(vm, out, "Document ");
  write_format(vm, out, "%u:", number);
  bool has_fields = document.type == VALUE_DICT;
  for (uint32_t i = 0; i < (has_fields ? document.count : 1); i++) {
    write_ascii(vm, out, i % 2 ? ": " : "\n");
    write_text_or_json(vm, out, has_fields ? document.items[i] : document);
  }
}

// The length of the reasoning that an assistant's content opens with, whose tags are all that is not plain.
static uint32_t reasoning_length(Value message, Value content) {
  uint32_t end = has_role(message, "assistant") ? content.count : 0;
  while (end && content.chars[end - 1] & CHAR_PLAIN) end--;
  while (end && end < content.count && code_of(content.chars[end]) == '\n') end++;
  return end;
}

// The content, with the name and the calls if they have no place of their own.
static void write_message(Vm *vm, Writer *out, const Syntax *syntax, Value message, MessageGaps gaps) {
  Value content = member(message, "content");
  if (gaps.name) {
    uint32_t start = reasoning_length(message, content);
    write_string(vm, out, string_slice(content, 0, start));
    write_string(vm, out, member(message, "name"));
    write_ascii(vm, out, ": ");
    content = string_slice(content, start, content.count);
  }
  if (is_given(content)) write_text_or_json(vm, out, content);
  if (gaps.calls) write_calls(vm, out, syntax, member(message, "tool_calls"));
}

// The message with the text in `out`, which is then empty again.
static Value with_content(Vm *vm, Value message, Writer *out) {
  put_member(vm, &message, "content", written_string(vm, out));
  *out = (Writer){0};
  return message;
}

static void push_as_user(Vm *vm, Writer *carried) {
  if (carried->count)
    vm_push(vm, with_content(vm, dict_of(vm, "role", string_from_ascii(vm, "user")), carried));
}

// Every template shows a user's text. So the text of a message that it leaves out is carried to the start of
// the user's next, or else is said by the user before the assistant next speaks.
static Value filled_messages(Vm *vm, const Syntax *syntax, Value messages, const Survey *survey,
                             Writer *carried) {
  uint32_t base = vm->height;
  for (uint32_t i = 0; i < messages.count && !vm->status; i++) {
    Value message = messages.items[i];
    MessageGaps gaps = survey->messages[i];
    bool is_user = has_role(message, "user"), is_assistant = has_role(message, "assistant");
    if (is_assistant) push_as_user(vm, carried);
    if (is_user ? carried->count > 0 : gaps.text && !is_assistant) {
      start_paragraph(vm, carried, has_role(message, "tool") ? "Tool result:\n" : "");
      write_message(vm, carried, syntax, message, gaps);
      if (!is_user) continue;
      message = with_content(vm, message, carried);
    } else if (gaps.name || gaps.calls) {
      Writer out = {0};
      write_message(vm, &out, syntax, message, gaps);
      message = with_content(vm, message, &out);
    }
    if (gaps.calls) remove_member(vm, &message, "tool_calls");
    vm_push(vm, message);
  }
  push_as_user(vm, carried);
  return vm_collect(vm, VALUE_LIST, base);
}

// Some models write either text or calls in a turn, and their templates rightly show only the calls.
static void refuse_lost_text(Vm *vm, Value messages, const Survey *survey) {
  for (uint32_t i = 0; i < messages.count && !vm->status; i++) {
    Value message = messages.items[i];
    bool is_kept = survey->messages[i].calls || !is_given(member(message, "tool_calls"));
    if (survey->messages[i].text && is_kept && (has_role(message, "user") || has_role(message, "assistant")))
      vm_fail(vm, INGOT_ERROR_UNSUPPORTED, "the chat template leaves out the content of messages[%u]", i);
  }
}

Value gaps_fill(Vm *vm, const Syntax *syntax, Value variables, const Survey *survey) {
  // A template that fails will say why, and one that shows no message at all is meant as a fixed prompt.
  if (!survey->renders || !survey->shows_text) return variables;
  Value messages = member(variables, "messages"), documents = member(variables, "documents");
  refuse_lost_text(vm, messages, survey);
  Writer carried = {0};
  if (survey->lost_tools)
    write_functions(vm, &carried, "You can call these tools:", member(variables, "tools"));
  for (uint32_t i = 0; survey->lost_documents && i < documents.count; i++)
    write_document(vm, &carried, documents.items[i], i + 1);
  put_member(vm, &variables, "messages", filled_messages(vm, syntax, messages, survey, &carried));
  return variables;
}
