// A finished reply as a message of the conversation.
#include "runtime/embedded/chat/reply/reply.h"

#include <string.h>

static void add_string(Vm *vm, Buffer *json, const char *before, const char *text, size_t size) {
  buffer_add_text(vm, json, before);
  buffer_add_text(vm, json, "\"");
  buffer_add_escaped(vm, json, text, size);
  buffer_add_text(vm, json, "\"");
}

static void add_calls(Vm *vm, Buffer *json, const Parser *parser) {
  for (uint32_t i = 0; i < parser->call_count; i++) {
    const ingot_tool_call *call = &parser->calls[i].info;
    add_string(vm, json, i ? ", {\"id\": " : ", \"tool_calls\": [{\"id\": ", call->id, strlen(call->id));
    add_string(vm, json, ", \"type\": \"function\", \"function\": {\"name\": ", call->name,
               strlen(call->name));
    add_string(vm, json, ", \"arguments\": ", call->arguments, strlen(call->arguments));
    buffer_add_text(vm, json, i + 1 < parser->call_count ? "}}" : "}}]");
  }
}

// No template can write a call that is not complete, so an answer that has one is kept as the model wrote it.
Value reply_as_message(Vm *vm, const ingot_reply *reply) {
  const Parser *parser = &reply->parser;
  bool is_sound = true;
  for (uint32_t i = 0; i < parser->call_count; i++) is_sound &= parser->calls[i].info.is_complete;
  uint32_t start = skip_over(parser, parser->answer_at, "\n");
  Buffer json = {0};
  add_string(vm, &json, "{\"role\": \"assistant\", \"content\": ",
             is_sound ? text_of(&parser->content) : parser->text.bytes + start,
             is_sound ? parser->content.size : parser->text.size - start);
  if (parser->reasoning.size)
    add_string(vm, &json, ", \"reasoning_content\": ", parser->reasoning.bytes, parser->reasoning.size);
  if (is_sound) add_calls(vm, &json, parser);
  buffer_add_text(vm, &json, "}");
  return parse_json(vm, text_of(&json), json.size);
}
