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

bool parser_expects(const Parser *parser, const char *token) {
  const Settings *settings = parser->settings;
  const Syntax *syntax = &settings->syntax;
  if (parser->nesting.quote || parser->place == AT_VALUE || parser->place == IN_VALUE) return true;
  if (settings->tool_count && syntax_has_call_text(syntax, token)) return true;
  if (parser->place == IN_REASONING) return strstr(syntax->close_tag, token);
  if (occurs_in(syntax->headers, token) || occurs_in(settings->stops, token)) return true;
  return parser->place == AT_START &&
         (strstr(syntax->open_tag, token) || strstr(syntax->content_open, token));
}

void parser_emit(Parser *parser, ingot_reply_event_type type, const Buffer *buffer, uint32_t size) {
  if (buffer->size == size) return;
  uint32_t call = type == INGOT_REPLY_CALL || type == INGOT_REPLY_ARGUMENTS ? parser->call_count - 1 : 0;
  parser->event =
      (ingot_reply_event){sizeof parser->event, type, call, buffer->bytes + size, buffer->size - size};
}

static void pass_on(Parser *parser, ingot_reply_event_type type, Buffer *buffer, uint32_t start,
                    uint32_t end) {
  uint32_t size = buffer->size;
  buffer_add(parser->vm, buffer, parser->text.bytes + start, end - start);
  parser_emit(parser, type, buffer, size);
}

static bool pass_on_content(Parser *parser, uint32_t end) {
  pass_on(parser, INGOT_REPLY_CONTENT, &parser->content, parser->at, end);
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

// Whether a call would begin at `at`, if this were content.
static Match probe_call(const Parser *parser, uint32_t at) {
  uint32_t end = at;
  Match match = match_opener(parser, &end, false);
  if (match != MATCH_YES) return match;
  Vm trial = begin_trial(parser->vm);
  Parser probe = {&trial, parser->settings, .text = parser->text, .is_over = parser->is_over};
  enter_call(&probe, at, end);
  while (match == MATCH_YES && !probe.call_count && !trial.status) {
    if (!parser_step_call(&probe)) match = parser->is_over ? MATCH_NO : MATCH_MAYBE;
    if (probe.place == IN_CONTENT && !probe.call_count) match = MATCH_NO;
  }
  end_trial(parser->vm, &trial);
  return probe.call_count ? MATCH_YES : match == MATCH_MAYBE ? match : MATCH_NO;
}

// Where the reasoning from `at` on stops being sure to be reasoning.
static uint32_t find_reasoned_call(Parser *parser, uint32_t at) {
  while (at < parser->at && !parser->holds_call) {
    uint32_t next = skip_over(parser, at, "\n");
    Match match = is_blank(parser->text.bytes[next]) ? MATCH_NO : probe_call(parser, next);
    parser->holds_call = match == MATCH_YES;
    if (match) break;
    at = next + 1;
  }
  return smaller(at, parser->at);
}

// Moves on to the closing tag, or as far as it is sure not to come. The line breaks before it belong to it.
static Match find_close(Parser *parser, uint32_t *end) {
  Match match = MATCH_NO;
  uint32_t at = parser->at;
  for (; at < parser->text.size; at = larger(at + 1, *end)) {
    *end = skip_over(parser, at, "\n");
    match = match_exact(parser, end, parser->settings->syntax.close_tag);
    if (match) break;
  }
  parser->held += at - parser->at;
  parser->at = at;
  return match;
}

// A call that the reasoning goes on to close was only a draft. If the turn ends first, it is the answer.
static bool step_reasoning(Parser *parser) {
  if (!parser->reasoning.size && !parser->held) {
    uint32_t first = skip_over(parser, parser->at, "\n");
    if (first == parser->text.size) return false;
    parser->at = first;
  }
  uint32_t end = 0;
  bool is_closed = find_close(parser, &end) == MATCH_YES;
  uint32_t start = parser->at - parser->held;
  uint32_t sure = is_closed || parser->is_cut || !parser->settings->tool_count
                      ? parser->at
                      : find_reasoned_call(parser, start);
  if (sure > start) {
    pass_on(parser, INGOT_REPLY_REASONING, &parser->reasoning, start, sure);
    parser->held = parser->at - sure;
  } else if (is_closed) {
    close_reasoning(parser, end);
  } else if (parser->is_over && parser->held) {
    parser->at = parser->answer_at = start;
    parser->place = IN_CONTENT;
  } else {
    return false;
  }
  return true;
}

// `*end` is set to the end of the stop string.
static Match match_stop(const Parser *parser, uint32_t at, uint32_t *end) {
  const TextList *stops = &parser->settings->stops;
  Match best = MATCH_NO;
  for (uint32_t i = 0; i < stops->count && best != MATCH_YES && !parser->is_too_short; i++) {
    *end = at;
    Match match = match_exact(parser, end, stops->items[i]);
    best = larger(best, match);
  }
  return best;
}

// The blanks before a call belong to it.
static Match match_call(Parser *parser, uint32_t at, uint32_t *end) {
  const Settings *settings = parser->settings;
  bool is_first = !parser->content.size && at == parser->at;
  if (!settings->tool_count || at < parser->no_call_until || (!is_first && has_format(settings)))
    return MATCH_NO;
  *end = at;
  Match match = match_opener(parser, end, is_first);
  if (!match) parser->no_call_until = skip_over(parser, at, BLANKS);
  return match;
}

// A header is passed over. Reasoning is one more message, so it may come at any time.
static Match match_header(const Parser *parser, uint32_t at, uint32_t *end, Place *next) {
  const Syntax *syntax = &parser->settings->syntax;
  if (!has_headers(syntax)) return MATCH_NO;
  *end = at;
  Match match = *syntax->open_tag ? match_exact(parser, end, syntax->open_tag) : MATCH_NO;
  *next = match ? IN_REASONING : IN_CONTENT;
  return match ? match : match_any_loose(parser, end, syntax->headers);
}

static bool step_content(Parser *parser) {
  if (parser->answer_at && !parser->content.size && !parser->call_count)
    parser->at = skip_over(parser, parser->at, "\n");
  if (parser->follows_call && skip_over(parser, parser->at, BLANKS) == parser->text.size) return false;

  uint32_t at = parser->at, end = at;
  Match stop = MATCH_NO, call = MATCH_NO, header = MATCH_NO;
  Place next = IN_CONTENT;
  for (; at < parser->text.size; at++) {
    stop = match_stop(parser, at, &end);
    if (!stop) call = match_call(parser, at, &end);
    if (!stop && !call) header = match_header(parser, at, &end, &next);
    if (stop || call || header) break;
  }
  if (at > parser->at) {
    parser->follows_call = false;
    return pass_on_content(parser, at);
  }
  if (stop == MATCH_YES) parser->place = STOPPED;
  if (stop == MATCH_YES && parser->settings->keeps_stop) return pass_on_content(parser, end);
  if (header == MATCH_YES) {
    parser->at = end;
    parser->place = next;
    return true;
  }
  if (call != MATCH_YES) return false;
  enter_call(parser, at, end);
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
