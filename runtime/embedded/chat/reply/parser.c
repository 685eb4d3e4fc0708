// Reasoning and content. Each step returns false if it needs more text.
#include "runtime/embedded/chat/reply/parser.h"

#include "runtime/embedded/core/support.h"

// Blanks are held back and read again after each token. Past this many in a row, parsing waits for their end.
enum { MOST_BLANKS = 4096 };

void parser_add(Parser *parser, const char *text, size_t size) {
  uint32_t start = parser->text.size;
  buffer_add(parser->vm, &parser->text, text, size);
  bool is_all_blank = skip_over(parser, start, BLANKS) == parser->text.size;
  parser->blank_run = is_all_blank ? parser->blank_run + (uint32_t)size : 0;
}

void parser_emit(Parser *parser, ingot_reply_event_type type, const Buffer *buffer, uint32_t size) {
  if (buffer->size == size) return;
  uint32_t call = type == INGOT_REPLY_CALL || type == INGOT_REPLY_ARGUMENTS ? parser->call_count - 1 : 0;
  parser->event =
      (ingot_reply_event){sizeof parser->event, type, call, buffer->bytes + size, buffer->size - size};
}

static bool pass_on(Parser *parser, ingot_reply_event_type type, Buffer *buffer, uint32_t end) {
  uint32_t size = buffer->size;
  buffer_add(parser->vm, buffer, parser->text.bytes + parser->at, end - parser->at);
  parser_emit(parser, type, buffer, size);
  parser->at = end;
  return true;
}

static bool step_start(Parser *parser) {
  const char *tag = parser->settings->syntax.open_tag;
  uint32_t end = skip_over(parser, 0, BLANKS);
  Match match = *tag ? match_exact(parser, &end, tag) : MATCH_NO;
  if (match == MATCH_MAYBE) return false;
  if (match == MATCH_YES) parser->at = end;
  if (!match && match_exact(parser, &parser->at, parser->settings->syntax.content_open) == MATCH_MAYBE)
    return false;
  parser->place = match == MATCH_YES ? IN_REASONING : IN_CONTENT;
  return true;
}

static void close_reasoning(Parser *parser, uint32_t end) {
  parser->at = parser->answer_at = end;
  parser->place = IN_CONTENT;
  if (!is_constrained(parser->settings)) return;
  // A token that ends the tag and goes on was not chosen under the constraint.
  parser->text.size = skip_over(parser, end, "\n");
  parser->text.bytes[parser->text.size] = '\0';
}

// The line breaks next to a tag belong to it.
static bool step_reasoning(Parser *parser) {
  if (!parser->reasoning.size) {
    uint32_t first = skip_over(parser, parser->at, "\n");
    if (first == parser->text.size) return false;
    parser->at = first;
  }
  uint32_t at = parser->at, end = at;
  Match match = MATCH_NO;
  for (; at < parser->text.size; at = GREATER(at + 1, end)) {
    end = skip_over(parser, at, "\n");
    match = match_exact(parser, &end, parser->settings->syntax.close_tag);
    if (match) break;
  }
  if (at > parser->at) return pass_on(parser, INGOT_REPLY_REASONING, &parser->reasoning, at);
  if (match == MATCH_YES) close_reasoning(parser, end);
  return match == MATCH_YES;
}

static Match match_stop(const Parser *parser, uint32_t at) {
  const TextList *stops = &parser->settings->stops;
  Match best = MATCH_NO;
  for (uint32_t i = 0; i < stops->count && best != MATCH_YES; i++) {
    Match match = match_exact(parser, &at, stops->items[i]);
    best = GREATER(best, match);
  }
  return best;
}

// The blanks before a call belong to it. `*end` is set to the end of call_open.
static Match match_call(Parser *parser, uint32_t at, uint32_t *end) {
  const Settings *settings = parser->settings;
  const Syntax *syntax = &settings->syntax;
  bool is_first = !parser->content.size && at == parser->at;
  if (!settings->tool_count || at < parser->no_call_until) return MATCH_NO;
  if (!is_first && (has_bare_calls(syntax) || has_format(settings))) return MATCH_NO;
  *end = skip_over(parser, at, BLANKS);
  Match match = match_loose(parser, end, syntax->call_open);
  if (!match) match = match_any_loose(parser, end, syntax->other_call_opens);
  if (!match) parser->no_call_until = *end;
  return match;
}

static bool step_content(Parser *parser) {
  if (parser->answer_at && !parser->content.size && !parser->call_count)
    parser->at = skip_over(parser, parser->at, "\n");
  if (parser->follows_call && skip_over(parser, parser->at, BLANKS) == parser->text.size) return false;

  uint32_t at = parser->at, end = at;
  Match stop = MATCH_NO, call = MATCH_NO;
  for (; at < parser->text.size; at++) {
    stop = match_stop(parser, at);
    if (!stop) call = match_call(parser, at, &end);
    if (stop || call) break;
  }
  if (at > parser->at) {
    parser->follows_call = false;
    return pass_on(parser, INGOT_REPLY_CONTENT, &parser->content, at);
  }
  if (stop == MATCH_YES) parser->place = STOPPED;
  if (call != MATCH_YES) return false;
  parser->call_at = at;
  parser->at = end;
  parser->place = IN_NAME;
  return true;
}

static bool step(Parser *parser) {
  switch (parser->place) {
  case AT_START: return step_start(parser);
  case IN_REASONING: return step_reasoning(parser);
  case IN_CONTENT: return step_content(parser);
  case STOPPED: return false;
  default: return parser_step_call(parser);
  }
}

bool parser_next(Parser *parser) {
  parser->event.type = INGOT_REPLY_PENDING;
  if (parser->blank_run > MOST_BLANKS && !parser->is_over) return false;
  while (!parser->vm->status && step(parser))
    if (parser->event.type != INGOT_REPLY_PENDING) return true;
  return false;
}
