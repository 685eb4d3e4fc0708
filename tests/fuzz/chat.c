// Fuzzes what libingot_chat reads from clients and from the model. The arguments are packs, of which the
// input's length picks one.
#include "ingot_chat.h"
#include "tests/fakes/scripted_session.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_PACKS = 8, SHORT_REPLY = 24 };

#define GREETING "\"messages\": [{\"role\": \"user\", \"content\": \"Hi\"}]"

static const char WITH_TOOLS[] =
    "{" GREETING
    ", \"stop\": [\"STOP\"], \"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"f\","
    " \"parameters\": {\"type\": \"object\", \"properties\": {\"s\": {\"type\": \"string\"},"
    " \"n\": {\"type\": \"number\"}, \"a\": {\"type\": \"array\"}}}}}]}";

static const ingot_pack *pick_pack(size_t size) {
  static ingot_pack *packs[MOST_PACKS];
  static size_t count;
  for (; fuzz_arguments[count]; count++)
    EXPECT(!ingot_pack_open(fuzz_arguments[count], NULL, &packs[count], NULL));
  EXPECT(count);
  script = (Script){.context = 1 << 14};
  return packs[size % count];
}

static bool is_utf8(const char *text, size_t size) {
  json_t *string = json_stringn(text, size);
  bool is_valid = string != NULL;
  json_decref(string);
  return is_valid;
}

// Jansson refuses some of what JSON allows: large numbers, lone surrogates and NUL in keys.
static bool is_json(const char *text, size_t size) {
  json_error_t error;
  json_t *value = json_loadb(text, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
  bool is_valid = value != NULL;
  json_decref(value);
  return is_valid || json_error_code(&error) == json_error_numeric_overflow ||
         json_error_code(&error) == json_error_null_byte_in_key || strstr(error.text, "invalid Unicode");
}

static bool check_event(void *tokens_left, const ingot_reply_event *event) {
  EXPECT(!event->text[event->text_size] && is_utf8(event->text, event->text_size));
  return event->type != INGOT_REPLY_TOKEN || --*(size_t *)tokens_left;
}

// Null if the request is refused.
static ingot_reply *answer(const ingot_pack *pack, const char *json, size_t size, bool raw, size_t tokens) {
  ingot_chat_request request = {sizeof request, .json = json, .json_size = size};
  ingot_reply_options options = {sizeof options, .raw = raw};
  ingot_reply *reply = NULL;
  ingot_error error = {""};
  if (ingot_reply_create(pack, &request, &options, &reply, &error) ||
      ingot_reply_start(reply, scripted_session(pack), 0, &error) ||
      ingot_reply_wait(reply, check_event, &tokens, &error)) {
    EXPECT(error.message[0] && is_utf8(error.message, strlen(error.message)));
    ingot_reply_free(reply);
    return NULL;
  }
  const ingot_tool_call *call;
  for (size_t i = 0; (call = ingot_reply_call(reply, i)); i++)
    EXPECT(!call->is_complete || is_json(call->arguments, strlen(call->arguments)));
  return reply;
}

static bool fuzz_request(const char *data, size_t size) {
  bool is_answered = false;
  for (int raw = 0; raw < 2; raw++) {
    ingot_reply *reply = answer(pick_pack(size), data, size, raw, SHORT_REPLY);
    is_answered |= reply != NULL;
    ingot_reply_free(reply);
  }
  return is_answered;
}

// The model says whatever the masks allow.
static bool fuzz_schema(const char *data, size_t size) {
  static const char FORMAT[] =
      "{" GREETING ", \"seed\": %zu, \"response_format\": {\"type\": \"json_schema\","
      " \"json_schema\": {\"name\": \"x\", \"schema\": %.*s}}}";
  size_t room = sizeof FORMAT + size + 20;
  char *json = malloc(room);
  int length = snprintf(json, room, FORMAT, size, (int)size, data);
  ingot_reply *reply = answer(pick_pack(size), json, (size_t)length, false, SHORT_REPLY);
  const ingot_reply_info *info = reply ? ingot_reply_describe(reply) : NULL;
  if (info && info->finish_reason == INGOT_FINISH_STOP) EXPECT(is_json(info->content, info->content_size));
  bool is_answered = reply != NULL;
  ingot_reply_free(reply);
  free(json);
  return is_answered;
}

// The input is what the model says.
static bool fuzz_reply(const char *data, size_t size) {
  const ingot_pack *pack = pick_pack(size);
  uint32_t *tokens;
  size_t count;
  EXPECT(!ingot_tokenize(pack, data, size, NULL, 0, &tokens, &count, NULL));
  json_t *wishes = json_array();
  for (size_t i = 0; i < count; i++) json_array_append_new(wishes, json_integer(tokens[i]));
  script.wishes = wishes;
  ingot_reply *reply = answer(pack, WITH_TOOLS, sizeof WITH_TOOLS - 1, false, SIZE_MAX);
  EXPECT(reply);
  ingot_reply_free(reply);
  json_decref(wishes);
  ingot_tokens_free(pack, tokens);
  return true;
}

// A history that is restored goes on, and can be restored again.
static bool fuzz_saved_chat(const char *data, size_t size) {
  ingot_chat *chat;
  ingot_chat_options options = {sizeof options, INGOT_OVERFLOW_DROP_OLDEST};
  EXPECT(!ingot_chat_create(scripted_session(pick_pack(size)), &options, &chat, NULL));
  script.context = 150;
  bool is_restored = !ingot_chat_restore(chat, data, size, NULL);
  if (is_restored) {
    ingot_chat_request request = {sizeof request, &(ingot_message){"user", "Hi"}, 1};
    ingot_reply *reply;
    if (!ingot_chat_ask(chat, &request, NULL, &reply, NULL)) ingot_reply_wait(reply, NULL, NULL, NULL);
    ingot_chat_undo(chat, size % 3);
    const char *saved = ingot_chat_save(chat, &size);
    char *copy = fuzz_copy(saved, size);
    EXPECT(!ingot_chat_restore(chat, copy, size, NULL));
    free(copy);
  }
  ingot_chat_free(chat);
  return is_restored;
}

const FuzzTarget FUZZ_TARGETS[] = {
    {"request", fuzz_request},
    {"schema", fuzz_schema},
    {"reply", fuzz_reply},
    {"saved_chat", fuzz_saved_chat},
    {0},
};
