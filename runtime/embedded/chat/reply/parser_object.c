// A call that is one JSON object, read as JSON: its members may come in any order and any spelling. The
// arguments stream if the name comes first and they are an object. Otherwise the call begins at its end.
#include "runtime/embedded/chat/reply/arguments.h"
#include "runtime/embedded/chat/reply/parser.h"
#include "runtime/embedded/core/macros.h"

#include <string.h>

static bool is_waiting_at(const Parser *parser, uint32_t at) {
  return at == parser->text.size && !parser->is_over;
}

// The string that is spelt from `start` to `end`, in UTF-8; or "".
static const char *decode(Vm *trial, const Parser *parser, uint32_t start, uint32_t end) {
  return utf8_of(trial, parse_literal(trial, parser->text.bytes + start, end - start, NULL));
}

static Member member_named(const Parser *parser, uint32_t start, uint32_t end) {
  static const struct {
    char key[11];
    uint8_t member;
  } KEYS[] = {{"name", MEMBER_NAME},      {"arguments", MEMBER_ARGUMENTS}, {"parameters", MEMBER_ARGUMENTS},
              {"args", MEMBER_ARGUMENTS}, {"function", MEMBER_WRAPPER},    {"type", MEMBER_LABEL},
              {"id", MEMBER_LABEL},       {"index", MEMBER_LABEL}};
  const Syntax *syntax = &parser->settings->syntax;
  Vm trial = begin_trial(parser->vm);
  const char *key = decode(&trial, parser, start, end);
  Member member = MEMBER_OTHER;
  for (size_t i = 0; i < COUNT_OF(KEYS); i++)
    if (strcmp(key, KEYS[i].key) == 0) member = KEYS[i].member;
  if (strcmp(key, syntax->name_key) == 0) member = MEMBER_NAME;
  if (strcmp(key, syntax->arguments_key) == 0) member = MEMBER_ARGUMENTS;
  end_trial(parser->vm, &trial);
  return member;
}

static const Tool *tool_named(const Parser *parser, uint32_t start, uint32_t end) {
  const Settings *settings = parser->settings;
  Vm trial = begin_trial(parser->vm);
  const char *name = decode(&trial, parser, start, end);
  const Tool *found = NULL;
  for (uint32_t i = 0; i < settings->tool_count; i++)
    if (strcmp(settings->tools[i].name, name) == 0) found = &settings->tools[i];
  end_trial(parser->vm, &trial);
  return found;
}

// Several calls may share a list.
static bool step_before(Parser *parser) {
  uint32_t at = skip_over(parser, parser->at, BLANKS "[");
  if (is_waiting_at(parser, at)) return false;
  if (parser->text.bytes[at] != '{') return abandon_call(parser);
  parser->at = at + 1;
  parser->place = BETWEEN_MEMBERS;
  return true;
}

// The object ends before `at`, by a brace, a tag or the end of the turn; or else it is not `is_whole`.
// Without arguments, other members might be the arguments, and so they are not passed over.
static bool end_object(Parser *parser, uint32_t at, bool is_whole) {
  CallObject *object = &parser->object;
  if (!object->has_begun && (!is_whole || !object->tool || (object->has_others && !object->arguments_end)))
    return abandon_call(parser);
  parser->at = at;
  parser->place = object->has_begun ? AFTER_OBJECT : AT_WHOLE_ARGUMENTS;
  return object->has_begun || begin_call(parser, object->tool);
}

// Whether a key and its colon are at `*at`. If so, `*key_end` is set and `*at` moves to the value.
static Match match_key(const Parser *parser, uint32_t *at, uint32_t *key_end) {
  const char *text = parser->text.bytes;
  char quote = text[*at];
  if (quote != '"' && quote != '\'') return MATCH_NO;
  uint32_t end = *at + 1;
  while (text[end] && text[end] != quote && text[end] != '\n')
    end += text[end] == '\\' && text[end + 1] ? 2 : 1;
  if (text[end] != quote) return is_waiting_at(parser, end) ? MATCH_MAYBE : MATCH_NO;
  *key_end = end + 1;
  end = skip_over(parser, *key_end, BLANKS);
  Match match = match_exact(parser, &end, ":");
  if (match != MATCH_YES) return match;
  *at = skip_over(parser, end, BLANKS);
  return is_waiting_at(parser, *at) ? MATCH_MAYBE : MATCH_YES;
}

static bool begin_member(Parser *parser, Member member, uint32_t at) {
  CallObject *object = &parser->object;
  bool is_object = parser->text.bytes[at] == '{';
  if (member == MEMBER_WRAPPER && is_object) { // as in OpenAI's messages
    parser->at = at + 1;
    return true;
  }
  if (member == MEMBER_ARGUMENTS && is_object && object->tool) {
    uint32_t inside = skip_over(parser, at + 1, BLANKS);
    if (is_waiting_at(parser, inside)) return false;
    object->has_begun = parser->text.bytes[inside] != '\''; // Python's dict must be respelt
  }
  parser->at = parser->value_at = at;
  object->member = member == MEMBER_WRAPPER ? MEMBER_NAME : member;
  object->has_others |= member == MEMBER_OTHER;
  parser->place = object->has_begun && member == MEMBER_ARGUMENTS ? IN_JSON : IN_MEMBER;
  return parser->place == IN_MEMBER || begin_call(parser, object->tool);
}

static bool step_between(Parser *parser) {
  const CallObject *object = &parser->object;
  uint32_t start = skip_over(parser, parser->at, BLANKS ","), at = start, key_end;
  if (is_waiting_at(parser, at)) return false;
  char next = parser->text.bytes[at];
  if (next == '}') return end_object(parser, at + 1, true);
  Match match = match_key(parser, &at, &key_end);
  if (match == MATCH_MAYBE) return false;
  if (!match) return end_object(parser, start, next == '<' || next == ']' || (!next && !parser->is_cut));
  Member member = member_named(parser, start, key_end);
  bool is_stray = object->has_begun ? member != MEMBER_LABEL : member == MEMBER_OTHER && object->is_bare;
  return is_stray ? end_object(parser, start, false) : begin_member(parser, member, at);
}

static bool step_member(Parser *parser) {
  CallObject *object = &parser->object;
  if (!skip_value(parser, ",")) return false;
  parser->place = BETWEEN_MEMBERS;
  if (object->member == MEMBER_ARGUMENTS) {
    object->arguments_at = parser->value_at;
    object->arguments_end = parser->at;
  }
  if (object->member != MEMBER_NAME) return true;
  object->tool = tool_named(parser, parser->value_at, parser->at);
  return object->tool || abandon_call(parser);
}

// They may be an object in JSON or Python, a string that holds one, or nothing.
static bool step_whole_arguments(Parser *parser) {
  const char *text = parser->text.bytes + parser->object.arguments_at;
  size_t size = parser->object.arguments_end - parser->object.arguments_at;
  while (size && is_blank(text[size - 1])) size--;
  Vm trial = begin_trial(parser->vm);
  bool is_json;
  Value value = parse_literal(&trial, text, size, &is_json);
  if (value.type == VALUE_STRING) {
    text = string_to_utf8(&trial, value, &size);
    value = parse_literal(&trial, text, size, &is_json);
  }
  Call *call = latest_call(parser);
  bool is_absent =
      !trial.status && (!size || value.type == VALUE_NONE || (value.type == VALUE_LIST && !value.count));
  call->info.is_complete = is_absent || value.type == VALUE_DICT;
  if (is_absent)
    buffer_add_text(parser->vm, &call->arguments, "{}");
  else if (is_json || !call->info.is_complete)
    buffer_add(parser->vm, &call->arguments, text, size);
  else
    buffer_add_json(parser->vm, &call->arguments, value);
  end_trial(parser->vm, &trial);
  parser->place = AFTER_OBJECT;
  return emit_arguments(parser, 0);
}

// Models lose count of brackets, and put further calls within the same tags.
static bool step_after(Parser *parser) {
  if (is_last_call(parser)) return end_call(parser, parser->at);
  uint32_t at = skip_over(parser, parser->at, BLANKS "}],;");
  if (is_waiting_at(parser, at)) return false;
  if (parser->text.bytes[at] == '{') {
    enter_call(parser, at, at);
    return true;
  }
  return match_closing(parser, &at, parser->settings->syntax.call_closer) != MATCH_MAYBE &&
         end_call(parser, at);
}

bool parser_step_object(Parser *parser) {
  switch (parser->place) {
  case BEFORE_OBJECT: return step_before(parser);
  case BETWEEN_MEMBERS: return step_between(parser);
  case IN_MEMBER: return step_member(parser);
  case AT_WHOLE_ARGUMENTS: return step_whole_arguments(parser);
  default: return step_after(parser);
  }
}
