// "tools", "tool_choice" and "parallel_tool_calls".
#include "runtime/embedded/chat/reply/settings.h"

#include <string.h>

enum { MOST_TOOLS = 512, LONGEST_NAME = 256 };

// No syntax has a way to escape these in a name.
static bool is_valid_name(const char *name) {
  return *name && strlen(name) <= LONGEST_NAME && !name[strcspn(name, BLANKS "\"'\\<>")];
}

static Tool read_tool(Vm *vm, Value tool, uint32_t index) {
  Value function = member(tool, "function"), type = member(tool, "type");
  if (is_given(type) && !string_is(type, "function"))
    vm_fail(vm, INGOT_ERROR_UNSUPPORTED, "tools[%u]: the type \"%s\" is not supported", index,
            utf8_of(vm, type));
  const char *name = utf8_of(vm, member(function, "name"));
  if (!is_valid_name(name))
    vm_reject(vm, "tools[%u].function needs a \"name\" of up to %d bytes, without blanks, quotes, \\, < or >",
              index, LONGEST_NAME);
  return (Tool){name, typed_member(vm, function, "parameters", VALUE_DICT),
                value_is_true(typed_member(vm, function, "strict", VALUE_BOOLEAN))};
}

static Tool *find_tool(const Settings *settings, const char *name) {
  for (uint32_t i = 0; i < settings->tool_count; i++)
    if (strcmp(settings->tools[i].name, name) == 0) return &settings->tools[i];
  return NULL;
}

static void read_list(Vm *vm, Settings *settings) {
  Value list = typed_key(vm, settings->body, "tools", VALUE_LIST);
  if (list.count > MOST_TOOLS) vm_reject(vm, "there may be %d tools at most", MOST_TOOLS);
  settings->tools = vm_allocate(vm, list.count, sizeof *settings->tools);
  for (uint32_t i = 0; i < list.count && !vm->status; i++) {
    Tool tool = read_tool(vm, list.items[i], i);
    if (find_tool(settings, tool.name)) vm_reject(vm, "two tools have the name \"%s\"", tool.name);
    settings->tools[settings->tool_count++] = tool;
  }
}

static void read_choice(Vm *vm, Settings *settings) {
  Value choice = read_key(vm, settings->body, "tool_choice"),
        name = member(member(choice, "function"), "name");
  if (string_is(choice, "required")) {
    settings->must_call = true;
    if (!settings->tool_count) vm_reject(vm, "\"tool_choice\" requires a call, but there are no \"tools\"");
  } else if (name.type == VALUE_STRING) {
    settings->tools = find_tool(settings, utf8_of(vm, name));
    settings->tool_count = settings->tools != NULL;
    settings->must_call = true;
    settings->allows_many_calls = false;
    if (!settings->tools)
      vm_reject(vm, "\"tool_choice\" names \"%s\", which is not in \"tools\"", utf8_of(vm, name));
  } else if (is_given(choice) && !string_is(choice, "auto") && !string_is(choice, "none")) {
    vm_reject(vm,
              "the request's \"tool_choice\" must be \"none\", \"auto\", \"required\" or a named function");
  }
}

void settings_read_tools(Vm *vm, Settings *settings) {
  settings->allows_many_calls =
      flag_member(vm, settings->body, "parallel_tool_calls", true) && settings->syntax.has_separator;
  read_list(vm, settings);
  read_choice(vm, settings);
  blame(vm, "tools");
  if (settings->tool_count && !*settings->syntax.call_open)
    vm_fail(vm, INGOT_ERROR_UNSUPPORTED,
            "the pack declares no syntax for tool calls, so it cannot take \"tools\"; see its recipe's "
            "reply_syntax");
}
