#include "runtime/embedded/chat/prompt/trust.h"

#include "runtime/embedded/chat/reply/buffer.h"

#include <string.h>

static Value string_of(Vm *vm, const char *text) { return string_from_utf8(vm, text, strlen(text)); }

ReasoningTags find_reasoning_tags(Vm *vm, const Syntax *syntax, Value content) {
  Value open = string_of(vm, syntax->open_tag);
  uint32_t start = 0;
  if (content.type != VALUE_STRING || !open.count) return (ReasoningTags){-1, -1};
  while (start < content.count && chat_is_space(code_of(content.chars[start]))) start++;
  if (open.count > content.count - start ||
      !value_equal(vm, open, string_slice(content, start, start + open.count)))
    return (ReasoningTags){-1, -1};
  return (ReasoningTags){start,
                         string_find(vm, content, string_of(vm, syntax->close_tag), start + open.count)};
}

static void trust_tag(Vm *vm, Value content, int64_t at, const char *tag) {
  uint32_t length = at < 0 ? 0 : string_of(vm, tag).count;
  for (uint32_t i = 0; i < length; i++) content.chars[at + i] = code_of(content.chars[at + i]);
}

static void keep_as_text(Vm *vm, const ingot_pack *pack, Value messages, const uint32_t *tokens,
                         size_t count) {
  for (size_t i = 0; i < count; i++) {
    size_t size;
    const char *bytes = ingot_token_bytes(pack, tokens[i], &size);
    if (!size || !ingot_token_is_control(pack, tokens[i])) continue;
    Value token = string_from_utf8(vm, bytes, size);
    for (uint32_t j = 0; token.count && j < messages.count; j++) {
      if (!has_role(messages.items[j], "system")) continue;
      Value content = member(messages.items[j], "content");
      for (int64_t at = 0; (at = string_find(vm, content, token, (uint32_t)at)) >= 0; at += token.count)
        mark_plain(string_slice(content, (uint32_t)at, (uint32_t)at + token.count));
    }
  }
}

// The tokens that frame turns are those of the barest conversation.
static void guard_turns(Vm *vm, const ingot_pack *pack, Template template, Value messages) {
  static const char BARE[] =
      "{\"add_generation_prompt\": false, \"messages\": [{\"role\": \"user\", \"content\": \"a\"}, "
      "{\"role\": \"assistant\", \"content\": \"a\"}, {\"role\": \"user\", \"content\": \"a\"}]}";
  Vm trial;
  Value variables = request_variables(vm, &(ingot_chat_request){.json = BARE, .json_size = sizeof BARE - 1});
  Value output = template_try_in(vm, &trial, template, variables);
  size_t size, count = 0;
  const char *text = string_to_utf8(vm, output, &size);
  vm_finish(&trial);
  uint32_t *tokens = NULL;
  if (!vm->status) vm->status = ingot_tokenize(pack, text, size, NULL, 0, &tokens, &count, vm->error);
  keep_as_text(vm, pack, messages, tokens, count);
  ingot_tokens_free(pack, tokens);
  const ingot_pack_info *info = ingot_pack_describe(pack);
  keep_as_text(vm, pack, messages, info->stop_tokens, info->stop_token_count);
}

void trust_adjust(Vm *vm, const ingot_pack *pack, Template template, const Syntax *syntax, Value variables) {
  Value messages = member(variables, "messages");
  bool has_system = false;
  for (uint32_t i = 0; i < messages.count && !vm->status; i++) {
    has_system |= has_role(messages.items[i], "system");
    if (!has_role(messages.items[i], "assistant")) continue;
    Value content = member(messages.items[i], "content");
    ReasoningTags tags = find_reasoning_tags(vm, syntax, content);
    trust_tag(vm, content, tags.open, syntax->open_tag);
    trust_tag(vm, content, tags.close, syntax->close_tag);
  }
  if (has_system) guard_turns(vm, pack, template, messages);
}
