#include "runtime/embedded/chat/reply/syntax.h"

#include "runtime/embedded/chat/reply/buffer.h"
#include "runtime/embedded/core/macros.h"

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

// The first `size` bytes, without the characters of the set at their end.
static const char *without_last(Vm *vm, const char *text, size_t size, const char *set) {
  while (size && strchr(set, text[size - 1])) size--;
  Buffer rest = {0};
  buffer_add(vm, &rest, text, size);
  return text_of(&rest);
}

static const char *without_blanks(Vm *vm, const char *text) {
  text += strspn(text, BLANKS);
  return without_last(vm, text, strlen(text), BLANKS);
}

// The key before the text's last colon, or "".
static const char *last_key(Vm *vm, const char *text) {
  const char *colon = strrchr(text, ':');
  const char *head = without_last(vm, text, colon ? (size_t)(colon - text) : 0, BLANKS "\"");
  const char *quote = strrchr(head, '"');
  return quote ? quote + 1 : "";
}

static CallStyle style_of(const Syntax *syntax) {
  if (*syntax->argument_open) return CALLS_WITH_TAGS;
  if (strcmp(syntax->call_middle, "(") == 0) return CALLS_IN_PYTHON;
  return strchr(syntax->call_open, '{') && *syntax->name_key && *syntax->arguments_key ? CALLS_AS_OBJECTS
                                                                                       : CALLS_WITH_JSON;
}

static void analyze_calls(Vm *vm, Syntax *syntax) {
  syntax->name_key = last_key(vm, syntax->call_open);
  syntax->arguments_key = last_key(vm, syntax->call_middle);
  syntax->style = style_of(syntax);
  syntax->call_closer = without_blanks(vm, syntax->call_close + strspn(syntax->call_close, BLANKS "}]"));
  TextList others = syntax->other_call_opens, *openers = &syntax->call_openers;
  openers->items = vm_allocate(vm, others.count + 1, sizeof *openers->items);
  for (uint32_t i = 0; openers->items && i <= others.count; i++) {
    const char *open = i ? others.items[i - 1] : syntax->call_open;
    if (syntax->style == CALLS_AS_OBJECTS) open = without_last(vm, open, strcspn(open, "{"), BLANKS "[");
    openers->items[openers->count++] = open;
  }
  if (vm->status) syntax->call_open = "";
}

bool occurs_in(TextList list, const char *text) {
  for (uint32_t i = 0; i < list.count; i++)
    if (strstr(list.items[i], text)) return true;
  return false;
}

bool syntax_has_call_text(const Syntax *syntax, const char *text) {
  const char *parts[] = {syntax->call_open,      syntax->call_middle,     syntax->call_close,
                         syntax->call_separator, syntax->call_joint,      syntax->call_id_open,
                         syntax->argument_open,  syntax->argument_middle, syntax->argument_close,
                         syntax->verbatim_open,  syntax->verbatim_close,  syntax->string_quote};
  return occurs_in((TextList){parts, COUNT_OF(parts)}, text) || occurs_in(syntax->other_call_opens, text) ||
         occurs_in(syntax->other_call_middles, text) || occurs_in(syntax->ignored_tags, text);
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
  syntax->has_separator = is_given(member(keys, "call_separator")) || *syntax->call_joint;
  analyze_calls(vm, syntax);

  if ((size && keys.type != VALUE_DICT) || !*syntax->open_tag != !*syntax->close_tag ||
      !*syntax->verbatim_open != !*syntax->verbatim_close ||
      (!*syntax->string_quote && !*syntax->call_open != !*syntax->call_middle) ||
      (*syntax->argument_open && *syntax->call_open && !*syntax->call_close) ||
      !all_or_none(syntax->argument_open, syntax->argument_middle, syntax->argument_close))
    vm_fail(vm, INGOT_ERROR_PACK, "the pack's reply syntax is damaged");
}

bool syntax_mentions(const ingot_pack *pack, const char *text) {
  const void *section = NULL;
  size_t size = 0, text_size = strlen(text);
  ingot_pack_section(pack, "SYNT", &section, &size, NULL);
  for (size_t at = 0; at + text_size <= size; at++)
    if (memcmp((const char *)section + at, text, text_size) == 0) return true;
  return false;
}
