#include "runtime/cli/interrupt.h"
#include "runtime/cli/json_output.h"
#include "runtime/cli/lines.h"
#include "runtime/cli/model_flags.h"
#include "runtime/cli/overwrite.h"
#include "runtime/cli/packs.h"
#include "runtime/cli/render.h"
#include "runtime/cli/sampling_flags.h"
#include "runtime/cli/stream.h"
#include "runtime/common/staged.h"
#include "runtime/common/text.h"
#include "runtime/embedded/core/base.h"

#include <errno.h>
#include <string.h>

static const char HELP[] =
    "/undo takes back the last exchange, /clear starts afresh, and /exit or Ctrl-D leaves.\n"
    "/save FILE and /load FILE keep a conversation. Ctrl-C stops a reply.\n"
    "End a line with \\ to go on in the next.\n";

typedef struct {
  const char *pack_name;
  ingot_pack *pack;
  ingot_session *session;
  ingot_chat *chat;
  SamplingFlags sampling;
  const char *system;
  char *keys; // of each request, as JSON
  ingot_overflow overflow;
  ingot_speculation speculation;
} Conversation;

static bool receive(void *stream, const ingot_reply_event *event) {
  stream_show(stream, event);
  return true;
}

static size_t message_count(const Conversation *conversation) {
  return ingot_chat_describe(conversation->chat)->message_count;
}

static void report(const Conversation *conversation, const ingot_reply_info *reply, const Stream *stream,
                   double start) {
  double speed = stream_tokens_per_second(stream, reply);
  (void)fprintf(stderr, "[%s%u tokens", reply->finish_reason == INGOT_FINISH_CANCELLED ? "stopped; " : "",
                reply->generated);
  if (speed > 0) (void)fprintf(stderr, " at %.1f tok/s", speed);
  if (reply->drafted) (void)fprintf(stderr, ", %u of %u drafts accepted", reply->accepted, reply->drafted);
  (void)fprintf(stderr, "; prompt of %zu, %u cached", reply->prompt_count, reply->prompt_cached);
  if (reply->generated) (void)fprintf(stderr, ", in %.0f ms", 1e3 * (stream->first_token_at - start));
  (void)fprintf(stderr, "; context of %u]\n", ingot_session_describe(conversation->session)->context);
}

static bool leave_out(const Conversation *conversation, ingot_status status, const char *cause) {
  bool could_drop = status == INGOT_ERROR_CONTEXT && message_count(conversation) > 1 &&
                    conversation->overflow == INGOT_OVERFLOW_ERROR;
  (void)fprintf(stderr, "ingot: %s, so this exchange is left out of the conversation%s\n", cause,
                could_drop ? "; /undo, /clear or --overflow drop makes room" : "");
  return false;
}

static ingot_status ask(Conversation *conversation, const char *text, const ingot_request *defaults,
                        ingot_reply **reply, ingot_error *error) {
  ingot_message messages[] = {{"system", conversation->system}, {"user", text}};
  bool needs_system = conversation->system && message_count(conversation) == 0;
  struct tm now;
  ingot_chat_request request = {sizeof request,
                                needs_system ? messages : messages + 1,
                                needs_system ? 2 : 1,
                                conversation->keys,
                                strlen(conversation->keys),
                                local_now(&now)};
  ingot_reply_options options = {sizeof options, defaults};
  return ingot_chat_ask(conversation->chat, &request, &options, reply, error);
}

// Returns whether the exchange was finished and kept. The conversation gains all of it or nothing.
static bool take_turn(Conversation *conversation, const char *text) {
  double start = seconds_now();
  ingot_request defaults =
      make_request(conversation->pack, &conversation->sampling); // a fresh seed, so /undo can retry
  defaults.speculation = conversation->speculation;
  ingot_reply *reply;
  ingot_error error;
  Stream stream = {0};
  cancel_on_interrupt(conversation->session);
  ingot_status refusal = ask(conversation, text, &defaults, &reply, &error);
  cancel_if_interrupted();
  ingot_status status = refusal ? refusal : ingot_reply_wait(reply, receive, &stream, &error);
  cancel_on_interrupt(NULL);
  if (refusal) return leave_out(conversation, refusal, error.message);

  const ingot_reply_info *info = ingot_reply_describe(reply);
  stream_end_reasoning(&stream);
  if (status == INGOT_OK || info->content_size) putchar('\n');
  flush_output();
  if (status) return leave_out(conversation, status, error.message);

  report(conversation, info, &stream, start);
  size_t dropped = ingot_chat_describe(conversation->chat)->dropped;
  if (dropped) (void)fprintf(stderr, "[forgot the %zu oldest messages, to make room]\n", dropped);
  if (!filled_context(info, &defaults)) return info->finish_reason != INGOT_FINISH_CANCELLED;
  if (conversation->overflow == INGOT_OVERFLOW_ERROR) {
    ingot_chat_undo(conversation->chat, 1);
    return leave_out(conversation, INGOT_ERROR_CONTEXT, "the reply filled the context");
  }
  (void)fputs("ingot: the reply ended because the context is full\n", stderr);
  return true;
}

static bool complain(const char *action, const char *path, const char *cause) {
  (void)fprintf(stderr, "ingot: cannot %s %s: %s\n", action, path, cause);
  return false;
}

static bool save(const Conversation *conversation, const char *path) {
  const char *input = overwritten_input(path, conversation->pack_name, NULL);
  if (input) return complain("save to", path, input);
  size_t size;
  const char *data = ingot_chat_save(conversation->chat, &size);
  return replace_file(path, data, size, FILE_PRIVATE) || complain("save to", path, strerror(errno));
}

// A saved conversation is a line of header, and then the messages. This releases them.
static char *with_messages(const char *saved, json_t *messages) {
  char *list = json_as_text(messages);
  int header_size = (int)strcspn(saved, "\n") + 1;
  size_t size = (size_t)header_size + strlen(list) + 1;
  char *text = resize(NULL, size, 1);
  (void)snprintf(text, size, "%.*s%s", header_size, saved, list);
  free(list);
  return text;
}

// Puts --system at the head of the conversation that was loaded, in place of its own system message.
static ingot_status keep_system(Conversation *conversation, ingot_error *error) {
  const ingot_chat_info *info = ingot_chat_describe(conversation->chat);
  json_t *messages = json_loadb(info->messages, info->messages_size, JSON_ALLOW_NUL, NULL);
  if (!messages)
    return ingot_fail(error, INGOT_ERROR_UNSUPPORTED, "--system cannot be added to its messages");
  json_t *own = json_pack("{ss ss}", "role", "system", "content", conversation->system);
  json_t *first = json_array_get(messages, 0);
  if (json_equal(json_object_get(first, "role"), json_object_get(own, "role"))) {
    if (!json_equal(first, own)) (void)fputs("ingot: --system replaces the file's system message\n", stderr);
    json_array_remove(messages, 0);
  }
  json_array_insert_new(messages, 0, own);
  char *text = with_messages(ingot_chat_save(conversation->chat, NULL), messages);
  ingot_status status = ingot_chat_restore(conversation->chat, text, strlen(text), error);
  free(text);
  return status;
}

static bool load(Conversation *conversation, const char *path) {
  size_t size;
  const char *problem;
  char *data = text_read_file(path, &size, &problem);
  if (!data) return complain("load", path, problem);
  ingot_error error;
  ingot_status status = ingot_chat_restore(conversation->chat, data, size, &error);
  free(data);
  if (!status && conversation->system) status = keep_system(conversation, &error);
  return status == INGOT_OK || complain("load", path, error.message);
}

// What follows the command's name, or NULL if the line is not that command.
static const char *argument_of(const char *line, const char *command) {
  size_t size = strlen(command);
  if (strncmp(line, command, size) != 0 || (line[size] && line[size] != ' ')) return NULL;
  return line + size + strspn(line + size, " ");
}

// Any line that is no command is a message, even one that starts with a slash. Returns whether all went well.
static bool obey(Conversation *conversation, const char *line) {
  const char *saved = argument_of(line, "/save"), *loaded = argument_of(line, "/load");
  if (strcmp(line, "/help") == 0) return fputs(HELP, stderr) >= 0;
  if (strcmp(line, "/clear") == 0)
    ingot_chat_undo(conversation->chat, SIZE_MAX);
  else if (strcmp(line, "/undo") == 0)
    ingot_chat_undo(conversation->chat, 1);
  else if (!saved && !loaded)
    return take_turn(conversation, line);
  else if (!*(saved ? saved : loaded))
    return complain("obey", line, "it needs the name of a file");
  else if (!(saved ? save(conversation, saved) : load(conversation, loaded)))
    return false;
  (void)fprintf(stderr, "[messages %s: %zu]\n", saved ? "saved" : "kept", message_count(conversation));
  return true;
}

// A script learns from the exit status that a line failed; a person has seen it.
static int converse(Conversation *conversation) {
  LineReader *reader = line_reader_open();
  bool terminal = line_reader_is_terminal(reader), all_went_well = true;
  if (terminal) (void)fputs(HELP, stderr);
  char *line = read_line(reader);
  for (; line && strcmp(line, "/exit") != 0; line = read_line(reader)) {
    if (*line) all_went_well &= obey(conversation, line);
    free(line);
  }
  free(line);
  line_reader_close(reader);
  return all_went_well || terminal ? EXIT_SUCCESS : EXIT_FAILURE;
}

static ingot_overflow parse_overflow(const char *word) {
  if (strcmp(word, "drop") == 0) return INGOT_OVERFLOW_DROP_OLDEST;
  if (strcmp(word, "error") != 0) die(EXIT_USAGE, "--overflow takes error or drop, not '%s'", word);
  return INGOT_OVERFLOW_ERROR;
}

int command_chat(int argc, char **argv) {
  Conversation conversation = {0};
  ModelFlags model = {.speculate = "auto"};
  ThinkingFlags thinking = {0};
  const char *overflow = "error";
  const Option options[] = {
      {"system", OPTION_TEXT, &conversation.system, "TEXT", "a system message"},
      {"overflow", OPTION_TEXT, &overflow, "error|drop",
       "when the context is full, refuse or forget the oldest turns"},
      THINKING_OPTIONS(thinking),
      SAMPLING_OPTIONS(conversation.sampling),
      SPECULATE_OPTION(model),
      MODEL_OPTIONS(model),
      {NULL},
  };
  conversation.pack_name = parse_with_operand(argc, argv, "a pack", options);
  conversation.overflow = parse_overflow(overflow);
  conversation.keys = json_as_text(thinking_keys(&thinking));
  conversation.pack = open_pack(conversation.pack_name, model.verbose);
  require_template(conversation.pack);
  conversation.speculation = chosen_speculation(conversation.pack, &model);
  conversation.session = open_session(conversation.pack, &model);
  ingot_chat_options chat_options = {sizeof chat_options, conversation.overflow};
  ingot_error error;
  check(ingot_chat_create(conversation.session, &chat_options, &conversation.chat, &error), &error);

  int status = converse(&conversation);
  ingot_chat_free(conversation.chat);
  close_session(conversation.session);
  ingot_pack_close(conversation.pack);
  free(conversation.keys);
  return status;
}
