// reply_driver PACK: obeys a JSON object on each line with libingot_chat and a scripted session, and answers
// each with one. tests/support/replies.py has the commands.
#include "ingot_chat.h"
#include "tests/fakes/scripted_session.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ingot_pack *pack;
static ingot_chat *chat;
static json_int_t allocations_left; // until one fails; it then goes negative

static void *reallocate(void *user, void *block, size_t size) {
  (void)user;
  if (size) return --allocations_left == 0 ? NULL : realloc(block, size);
  free(block);
  return NULL;
}

static json_int_t integer(const json_t *command, const char *key, json_int_t otherwise) {
  const json_t *value = json_object_get(command, key);
  return value ? json_integer_value(value) : otherwise;
}

static json_t *ids(const uint32_t *tokens, size_t count) {
  json_t *array = json_array();
  for (size_t i = 0; i < count; i++) json_array_append_new(array, json_integer(tokens[i]));
  return array;
}

static json_t *describe_sampling(const ingot_request *request) {
  json_t *biases = json_array();
  for (size_t i = 0; i < request->bias_count; i++)
    json_array_append_new(biases, json_pack("[if]", request->biases[i].token, request->biases[i].bias));
  return json_pack("{sI sI sf sf si sf sf sf sf so so sb sb si}", "seed", (json_int_t)request->seed,
                   "max_tokens", (json_int_t)request->max_tokens, "temperature", request->temperature,
                   "top_p", request->top_p, "top_k", request->top_k, "min_p", request->min_p,
                   "presence_penalty", request->presence_penalty, "frequency_penalty",
                   request->frequency_penalty, "repetition_penalty", request->repetition_penalty,
                   "logit_bias", biases, "stop_token_ids",
                   ids(request->stop_tokens, request->stop_token_count), "ignore_eos", request->ignore_stop,
                   "logprobs", request->logprobs, "top_logprobs", request->top_logprobs);
}

static void describe_reply(const ingot_reply *reply, json_t *answer) {
  const ingot_reply_info *info = ingot_reply_describe(reply);
  json_t *calls = json_array();
  const ingot_tool_call *call;
  for (size_t i = 0; (call = ingot_reply_call(reply, i)); i++)
    json_array_append_new(calls, json_pack("{ss ss ss sb}", "id", call->id, "name", call->name, "arguments",
                                           call->arguments, "is_complete", call->is_complete));
  json_object_update_new(
      answer,
      json_pack("{ss% ss% so si si si si si so so}", "content", info->content, info->content_size,
                "reasoning", info->reasoning, info->reasoning_size, "calls", calls, "finish",
                info->finish_reason, "generated", info->generated, "reasoning_tokens", info->reasoning_tokens,
                "n", info->n, "masked", script.masked_count, "prompt", ids(info->prompt, info->prompt_count),
                "sampling", describe_sampling(&script.request)));
}

static ingot_status poll_to_end(ingot_reply *reply, const json_t *command, json_t *answer,
                                ingot_error *error) {
  json_t *events = json_array();
  json_object_set_new(answer, "events", events);
  for (const ingot_reply_event *event = NULL; !event || event->type != INGOT_REPLY_DONE;) {
    ingot_status status = ingot_reply_poll(reply, false, &event, error);
    if (status == INGOT_ERROR_REPLY) describe_reply(reply, answer);
    if (status) return status;
    if (event->text[event->text_size]) abort();
    if (event->type != INGOT_REPLY_PENDING)
      json_array_append_new(events,
                            json_pack("[is%i]", event->type, event->text, event->text_size, event->call));
    if (ingot_reply_describe(reply)->generated == integer(command, "cancel_after", -1))
      ingot_session_cancel(scripted_session(pack));
  }
  describe_reply(reply, answer);
  return INGOT_OK;
}

static ingot_status answer_request(const json_t *command, json_t *answer, ingot_error *error) {
  const json_t *text = json_object_get(command, "request");
  static const struct tm any_day = {.tm_year = 100, .tm_mday = 1};
  ingot_chat_request request = {sizeof request, .now = &any_day, .json = json_string_value(text),
                                .json_size = json_string_length(text)};
  ingot_reply_options options = {sizeof options, .own_keys = (const char *[]){"own", NULL},
                                 .raw = json_is_true(json_object_get(command, "raw"))};
  script.wishes = json_object_get(command, "wishes");
  ingot_reply *reply;
  ingot_status status = chat ? ingot_chat_ask(chat, &request, &options, &reply, error)
                             : ingot_reply_create(pack, &request, &options, &reply, error);
  for (uint32_t index = 0; !status && index < ingot_reply_describe(reply)->n; index++) {
    if (!chat) status = ingot_reply_start(reply, scripted_session(pack), index, error);
    if (!status) status = poll_to_end(reply, command, answer, error);
  }
  if (!chat) ingot_reply_free(reply);
  return status;
}

static ingot_status obey(const json_t *command, json_t *answer, ingot_error *error) {
  const json_t *saved = json_object_get(command, "restore");
  if (saved) return ingot_chat_restore(chat, json_string_value(saved), json_string_length(saved), error);
  if (json_object_get(command, "request")) return answer_request(command, answer, error);
  if (json_object_get(command, "undo")) {
    size_t count = ingot_chat_undo(chat, (size_t)integer(command, "undo", 0));
    json_object_set_new(answer, "undone", json_integer((json_int_t)count));
    return INGOT_OK;
  }
  ingot_chat_free(chat);
  chat = NULL;
  script.context = (uint32_t)integer(command, "context", 0);
  ingot_chat_options options = {sizeof options, (ingot_overflow)integer(command, "overflow", 0)};
  return json_object_get(command, "overflow")
             ? ingot_chat_create(scripted_session(pack), &options, &chat, error)
             : INGOT_OK;
}

static void answer_line(const char *line) {
  json_t *command = json_loads(line, JSON_ALLOW_NUL, NULL), *answer = json_object();
  ingot_error error = {""};
  allocations_left = integer(command, "fail_allocation", 0);
  ingot_status status = obey(command, answer, &error);
  json_object_update_new(answer,
                         json_pack("{si ss}", "status", status, "error", status ? error.message : ""));
  if (chat) {
    const ingot_chat_info *info = ingot_chat_describe(chat);
    json_object_update_new(answer,
                           json_pack("{ss% si si ss}", "messages", info->messages, info->messages_size,
                                     "message_count", (int)info->message_count, "dropped", (int)info->dropped,
                                     "saved", ingot_chat_save(chat, NULL)));
  }
  json_dumpf(answer, stdout, 0);
  json_decref(answer);
  json_decref(command);
}

int main(int argc, char **argv) {
  ingot_pack_options options = {sizeof options, {reallocate}};
  if (argc != 2 || ingot_pack_open(argv[1], &options, &pack, NULL)) return EXIT_FAILURE;
  char *line = NULL;
  for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
    answer_line(line);
    if (putchar('\n') < 0 || fflush(stdout)) break;
  }
  free(line);
  ingot_chat_free(chat);
  ingot_pack_close(pack);
  scripted_session_finish();
  return EXIT_SUCCESS;
}
