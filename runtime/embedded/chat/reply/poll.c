// A reply as a state machine. The session is polled only once the parser has nothing more to say, so that
// steering always sees the effect of the latest token.
#include "runtime/embedded/chat/reply/reply.h"
#include "runtime/embedded/chat/reply/verdict.h"
#include "runtime/embedded/core/support.h"

// For the ids of calls, which should differ between replies and yet be repeatable.
static uint64_t id_seed(const ingot_request *request) {
  uint64_t hash = request->seed;
  for (size_t i = 0; i < request->prompt_count; i++) hash = (hash ^ request->prompt[i]) * 0x100000001B3;
  return hash;
}

ingot_status ingot_reply_start(ingot_reply *reply, ingot_session *session, uint32_t index,
                               ingot_error *error) {
  if (!reply || !session) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "an argument is NULL");
  if (ingot_model_describe(ingot_session_describe(session)->model)->pack != reply->pack)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "the reply and the session are of different packs");
  ingot_request request = reply->settings.sampling;
  request.seed += index;

  vm_finish(&reply->output);
  reply->output = vm_start(&(ingot_chat_request){0}, reply->vm.allocator, &reply->error);
  vm_allow(&reply->output, ingot_session_describe(session)->context);
  reply->parser = (Parser){&reply->output, &reply->settings, reply->first_place, id_seed(&request)};
  reply->steering = (Steering){reply->pack, session, &reply->parser, &reply->answer};
  reply->info = (ingot_reply_info){sizeof reply->info, request.prompt, request.prompt_count, "", "",
                                   .n = reply->info.n};
  reply->ending = INGOT_FINISH_NONE;
  reply->session = NULL;
  TRY(ingot_session_start(session, &request, error));
  reply->session = session;
  return INGOT_OK;
}

// How much of the event's text is for the parser. A special token's is not, unless it has a part to play.
static size_t size_to_parse(const ingot_reply *reply, const ingot_event *source) {
  if (source->type != INGOT_EVENT_TOKEN || reply->settings.keeps_special_tokens ||
      !ingot_token_is_special(reply->pack, source->token))
    return source->text_size;
  size_t size = 0;
  const char *bytes = ingot_token_bytes(reply->pack, source->token, &size);
  if (!bytes || size > source->text_size) return source->text_size;
  const char *token = source->text + source->text_size - size; // after any character that it cuts short
  bool is_tag =
      !reply->prompt && syntax_mentions(reply->pack, token); // a raw reply's caller does the parsing
  return memcmp(token, bytes, size) != 0 || is_tag || parser_expects(&reply->parser, token)
             ? source->text_size
             : source->text_size - size;
}

static void take_event(ingot_reply *reply, const ingot_event *source) {
  Parser *parser = &reply->parser;
  reply->info.prompt_cached = source->prompt_cached;
  reply->info.generated = source->generated;
  reply->info.drafted = source->drafted;
  reply->info.accepted = source->accepted;
  reply->info.passes = source->passes;
  if (parser->place == IN_REASONING) reply->info.reasoning_tokens = source->generated;
  parser->is_too_short = source->generated <= reply->settings.min_tokens;
  parser_add(parser, source->text, size_to_parse(reply, source));
  if (source->type == INGOT_EVENT_DONE) {
    reply->ending = reply->steering.has_stopped ? INGOT_FINISH_STOP : source->finish_reason;
    parser->is_over = true;
    parser->is_cut = reply->ending != INGOT_FINISH_STOP;
  } else if (source->type == INGOT_EVENT_TOKEN || source->type == INGOT_EVENT_PROMPT) {
    reply->event.type = source->type == INGOT_EVENT_TOKEN ? INGOT_REPLY_TOKEN : INGOT_REPLY_PROMPT;
    reply->event.source = source;
  } else if (source->type == INGOT_EVENT_PROMPT_TOKEN) {
    reply->event.type = INGOT_REPLY_PROMPT_TOKEN;
    reply->event.source = source;
  }
}

static bool take_parsed(ingot_reply *reply) {
  Parser *parser = &reply->parser;
  ingot_reply_info *info = &reply->info;
  bool has_event = parser_next(parser);
  if (has_event) reply->event = parser->event;
  if (!info->reasoning_tokens && (parser->place == IN_REASONING || parser->answer_at))
    info->reasoning_tokens = info->generated;
  info->content = text_of(&parser->content);
  info->content_size = parser->content.size;
  info->reasoning = text_of(&parser->reasoning);
  info->reasoning_size = parser->reasoning.size;
  info->call_count = parser->call_count;
  return has_event;
}

static ingot_status finish(ingot_reply *reply, ingot_error *error) {
  ingot_finish_reason reason = reply->parser.place == STOPPED ? INGOT_FINISH_STOP : reply->ending;
  for (uint32_t i = 0; i < reply->parser.call_count; i++)
    if (reason == INGOT_FINISH_STOP && reply->parser.calls[i].info.is_complete)
      reason = INGOT_FINISH_TOOL_CALLS;
  reply->info.finish_reason = reason;
  if (reply->answer.grammar) TRY(judge_answer(&reply->parser, reason, error));
  reply->event.type = INGOT_REPLY_DONE;
  return reply->on_done ? reply->on_done(reply->owner, error) : INGOT_OK;
}

static ingot_status next_event(ingot_reply *reply, bool wait, ingot_error *error) {
  while (!take_parsed(reply)) {
    if (reply->output.status) return ingot_fail(error, reply->output.status, "%s", reply->error.message);
    if (reply->ending) return finish(reply, error);
    if (reply->parser.place == STOPPED) ingot_session_cancel(reply->session);
    const ingot_event *source;
    TRY(ingot_session_poll(reply->session, wait, &source, error));
    if (source->type == INGOT_EVENT_PENDING) break;
    take_event(reply, source);
    if (reply->event.source) break;
  }
  return INGOT_OK;
}

ingot_status ingot_reply_poll(ingot_reply *reply, bool wait, const ingot_reply_event **event,
                              ingot_error *error) {
  if (!reply || !event) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "an argument is NULL");
  reply->event = (ingot_reply_event){sizeof reply->event, .text = ""};
  *event = &reply->event;
  if (!reply->session) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "the reply is not in progress");
  ingot_status status = next_event(reply, wait, error);
  if (status || reply->event.type == INGOT_REPLY_DONE) reply->session = NULL;
  return status;
}

ingot_status ingot_reply_wait(ingot_reply *reply, bool (*receive)(void *user, const ingot_reply_event *event),
                              void *user, ingot_error *error) {
  for (const ingot_reply_event *event = NULL; !event || event->type != INGOT_REPLY_DONE;) {
    TRY(ingot_reply_poll(reply, true, &event, error));
    if (receive && !receive(user, event)) ingot_session_cancel(reply->session);
  }
  return INGOT_OK;
}

const ingot_reply_info *ingot_reply_describe(const ingot_reply *reply) { return &reply->info; }

const ingot_tool_call *ingot_reply_call(const ingot_reply *reply, size_t index) {
  return index < reply->parser.call_count ? &reply->parser.calls[index].info : NULL;
}
