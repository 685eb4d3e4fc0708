// A raw request's "prompt": a text, a list of token ids, or a list of several of either.
#include "runtime/embedded/chat/reply/settings.h"

#include "runtime/embedded/chat/prompt/overlong.h"
#include "runtime/embedded/core/support.h"

static RawPrompt tokenized(Vm *vm, const ingot_pack *pack, Value string, bool has_prefix) {
  refuse_overlong(vm, pack, string);
  const ingot_pack_info *info = ingot_pack_describe(pack);
  size_t size, count = 0, prefix_count = has_prefix ? info->raw_prefix_count : 0;
  const char *text = string_to_utf8(vm, string, &size);
  uint32_t *tokens = NULL;
  if (!vm->status) vm->status = ingot_tokenize(pack, text, size, NULL, 0, &tokens, &count, vm->error);
  uint32_t *all = vm_allocate(vm, prefix_count + count, sizeof *all);
  if (all && prefix_count) memcpy(all, info->raw_prefix, prefix_count * sizeof *all);
  if (all && count) memcpy(all + prefix_count, tokens, count * sizeof *all);
  ingot_tokens_free(pack, tokens);
  return (RawPrompt){all, prefix_count + count, prefix_count, string};
}

// If it is not given, it is that of the defaults.
static RawPrompt read_prompt(Vm *vm, const ingot_pack *pack, Value given, const ingot_request *defaults,
                             bool has_prefix) {
  RawPrompt prompt = {.count = is_given(given) ? 0 : defaults->prompt_count};
  if (given.type == VALUE_STRING)
    prompt = tokenized(vm, pack, given, has_prefix);
  else if (given.type == VALUE_LIST || prompt.count)
    prompt.tokens = append_tokens(vm, pack, given, defaults->prompt, &prompt.count);
  else if (is_given(given))
    vm_reject(vm, "the request's \"prompt\" must be a string or an array");
  else
    vm_reject(vm, "the prompt is empty: the request has no \"prompt\"");
  if (!prompt.count) vm_reject(vm, "the prompt is empty");
  return prompt;
}

void settings_read_prompts(Vm *vm, const ingot_pack *pack, Settings *settings) {
  ingot_request *sampling = &settings->sampling;
  bool has_prefix = flag_member(vm, settings->body, "add_special_tokens", true);
  settings->echoes = flag_member(vm, settings->body, "echo", false);
  if (settings->echoes && sampling->logprobs) sampling->prompt_logprobs = SIZE_MAX;

  Value given = read_key(vm, settings->body, "prompt");
  bool is_batch = given.type == VALUE_LIST && given.count &&
                  (given.items[0].type == VALUE_STRING || given.items[0].type == VALUE_LIST);
  Value batch = is_batch ? given : list_of(vm, given);
  if (batch.count > MOST_REPLIES / settings->n)
    vm_reject(vm, "\"n\" times the number of prompts may be at most %d", MOST_REPLIES);
  settings->prompts = vm_allocate(vm, batch.count, sizeof *settings->prompts);
  for (uint32_t i = 0; i < batch.count && !vm->status; i++)
    settings->prompts[settings->prompt_count++] = read_prompt(vm, pack, batch.items[i], sampling, has_prefix);
  if (vm->status) return;
  sampling->prompt = settings->prompts->tokens;
  sampling->prompt_count = settings->prompts->count;
}
