#include "runtime/embedded/chat/reply/syntax.h"

#include "runtime/embedded/chat/reply/buffer.h"

#include <string.h>

static TextList read_list(Vm *vm, Value list) {
  TextList texts = {0};
  if (list.type == VALUE_LIST) texts.items = vm_allocate(vm, list.count, sizeof *texts.items);
  for (uint32_t i = 0; texts.items && i < list.count; i++) {
    const char *text = utf8_of(vm, list.items[i]);
    if (text[strspn(text, BLANKS)]) texts.items[texts.count++] = text;
  }
  return texts;
}

static const char *without_blanks(Vm *vm, const char *text) {
  text += strspn(text, BLANKS);
  size_t size = strlen(text);
  while (size && is_blank(text[size - 1])) size--;
  Buffer tag = {0};
  buffer_add(vm, &tag, text, size);
  return text_of(&tag);
}

static bool all_or_none(const char *first, const char *second, const char *third) {
  return !*first == !*second && !*first == !*third;
}

void syntax_read(Vm *vm, const ingot_pack *pack, Syntax *syntax) {
  const void *section = NULL;
  size_t size = 0;
  if (pack) ingot_pack_section(pack, "SYNT", &section, &size, NULL);
  Value keys = size ? parse_json(vm, section, size) : value_undefined();
#define X(name) syntax->name = utf8_of(vm, member(keys, #name));
  SYNTAX_TEXTS(X)
#undef X
#define X(name) syntax->name = read_list(vm, member(keys, #name));
  SYNTAX_LISTS(X)
#undef X
  syntax->open_tag = without_blanks(vm, syntax->reasoning_open);
  syntax->close_tag = without_blanks(vm, syntax->reasoning_close);
  syntax->has_separator = is_given(member(keys, "call_separator"));

  if ((size && keys.type != VALUE_DICT) || !*syntax->open_tag != !*syntax->close_tag ||
      !*syntax->verbatim_open != !*syntax->verbatim_close ||
      !all_or_none(syntax->call_open, syntax->call_middle, syntax->call_close) ||
      !all_or_none(syntax->argument_open, syntax->argument_middle, syntax->argument_close))
    vm_fail(vm, INGOT_ERROR_PACK, "the pack's reply syntax is damaged");
}
