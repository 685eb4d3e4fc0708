#include "runtime/embedded/chat/prompt/prompt.h"

#include "runtime/embedded/chat/prompt/continuation.h"
#include "runtime/embedded/chat/prompt/dialect.h"
#include "runtime/embedded/chat/prompt/gaps.h"
#include "runtime/embedded/chat/prompt/overlong.h"
#include "runtime/embedded/chat/prompt/trust.h"
#include "runtime/embedded/chat/request/keys.h"
#include "runtime/embedded/chat/request/synonyms.h"
#include "runtime/embedded/chat/template/interpreter.h"
#include "runtime/embedded/chat/template/messages.h"
#include "runtime/embedded/chat/template/request.h"
#include "runtime/embedded/chat/template/text.h"
#include "runtime/embedded/core/base.h"

#include <string.h>

struct ingot_prompt {
  const ingot_pack *pack;
  uint32_t *tokens;
  size_t token_count;
  size_t text_size;
  char text[];
};

// The runs of CHAR_PLAIN characters, in bytes of UTF-8.
static const ingot_span *find_plain_spans(Vm *vm, Value text, uint32_t *count) {
  ingot_span *spans = NULL;
  uint32_t capacity = 0;
  size_t offset = 0;
  for (uint32_t i = 0; i < text.count; i++) {
    char bytes[UTF8_MAX_SIZE];
    size_t start = offset;
    offset += utf8_encode(code_of(text.chars[i]), bytes);
    if (!(text.chars[i] & CHAR_PLAIN)) continue;
    if (!spans || spans[*count - 1].end != start) {
      spans = vm_reserve(vm, spans, *count, 1, &capacity, sizeof *spans);
      if (!spans) break;
      spans[(*count)++].start = start;
    }
    spans[*count - 1].end = offset;
  }
  return spans;
}

static ingot_status make_prompt(Vm *vm, const ingot_pack *pack, Value output, ingot_prompt **result) {
  size_t size = 0;
  uint32_t span_count = 0;
  const char *text = string_to_utf8(vm, output, &size);
  const ingot_span *spans = find_plain_spans(vm, output, &span_count);
  if (vm->status) return vm->status;

  ingot_prompt *prompt = ingot_allocate(&vm->allocator, 1, sizeof *prompt + size + 1);
  if (!prompt)
    return ingot_fail(vm->error, INGOT_ERROR_MEMORY, "out of memory for a prompt of %zu bytes", size);
  *prompt = (ingot_prompt){.pack = pack, .text_size = size};
  memcpy(prompt->text, text, size + 1);
  ingot_status status =
      ingot_tokenize(pack, text, size, spans, span_count, &prompt->tokens, &prompt->token_count, vm->error);
  if (status)
    ingot_release(&vm->allocator, prompt);
  else
    *result = prompt;
  return status;
}

ingot_status chat_request_adopt(ingot_chat_request *request, const ingot_chat_request *given,
                                ingot_error *error) {
  *request = (ingot_chat_request){0};
  if (given->size < offsetof(ingot_chat_request, json))
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "set the chat request's `size` to its sizeof");
  memcpy(request, given, given->size < sizeof *request ? given->size : sizeof *request);
  for (size_t i = sizeof *request; i < given->size; i++)
    if (((const char *)given)[i])
      return ingot_fail(error, INGOT_ERROR_UNSUPPORTED, "the chat request needs a newer libingot_chat");
  if (request->message_count && !request->messages)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT,
                      "the chat request counts messages, but `messages` is NULL");
  return INGOT_OK;
}

static Value render_text(Vm *vm, const ingot_pack *pack, Template template, Value body, Value messages) {
  Syntax syntax = {0};
  syntax_read(vm, pack, &syntax);
  const char *continued = continued_field(vm, body);
  Value variables = request_variables_from(vm, body, messages);
  trust_adjust(vm, pack, template, &syntax, variables);
  Survey survey = dialect_choose(vm, template, &variables);
  variables = gaps_fill(vm, &syntax, variables, &survey);
  return continued ? continuation_render(vm, template, variables, continued)
                   : template_run(vm, template.section, template.size, variables);
}

// A template copies its text several times, and every template shows what a user wrote.
static void refuse_overlong_messages(Vm *vm, const ingot_pack *pack, Value messages) {
  for (uint32_t i = 0; i < messages.count; i++)
    if (has_role(messages.items[i], "user")) refuse_overlong(vm, pack, member(messages.items[i], "content"));
}

ingot_prompt *prompt_render(Vm *parent, const ingot_pack *pack, Value body, Value messages, bool must_fit) {
  Template template = {0};
  blame(parent, "messages");
  if (ingot_pack_section(pack, "TMPL", &template.section, &template.size, NULL) || !template.size)
    vm_fail(parent, INGOT_ERROR_UNSUPPORTED, "the pack has no chat template");
  if (must_fit) refuse_overlong_messages(parent, pack, messages);
  if (parent->status) return NULL;

  Vm vm = vm_fork(parent);
  ingot_prompt *prompt = NULL;
  Value text = render_text(&vm, pack, template, body, messages);
  if (must_fit) refuse_overlong(&vm, pack, text);
  vm.status = make_prompt(&vm, pack, text, &prompt);
  blame(parent, vm.key);
  vm_join(parent, &vm);
  return prompt;
}

ingot_status ingot_chat_render(const ingot_pack *pack, const ingot_chat_request *request,
                               ingot_prompt **prompt, ingot_error *error) {
  if (prompt) *prompt = NULL;
  if (!pack || !request || !prompt)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "ingot_chat_render needs a pack, a request and a result");
  ingot_chat_request own;
  ingot_status status = chat_request_adopt(&own, request, error);
  if (status) return status;

  Vm vm = vm_start(&own, ingot_pack_describe(pack)->allocator, error);
  Value body = keys_flatten(&vm, request_body(&vm, &own));
  keys_check_spelling(&vm, body, &(ingot_reply_options){0});
  body = synonyms_resolve(&vm, body);
  *prompt = prompt_render(&vm, pack, body, request_messages(&vm, &own, body), false);
  vm_finish(&vm);
  return vm.status;
}

const char *ingot_prompt_text(const ingot_prompt *prompt, size_t *size) {
  if (size) *size = prompt->text_size;
  return prompt->text;
}

const uint32_t *ingot_prompt_tokens(const ingot_prompt *prompt, size_t *count) {
  *count = prompt->token_count;
  return prompt->tokens;
}

void ingot_prompt_free(ingot_prompt *prompt) {
  if (!prompt) return;
  ingot_tokens_free(prompt->pack, prompt->tokens);
  ingot_release(&ingot_pack_describe(prompt->pack)->allocator, prompt);
}
