// Tool calls. Until its name is known a call can still turn out to be content. After that, whatever goes
// wrong leaves it incomplete, and the text goes on as content.
#include "runtime/embedded/chat/reply/arguments.h"
#include "runtime/embedded/chat/reply/parser.h"

#include <stdio.h>
#include <string.h>

static const Syntax *syntax_of(const Parser *parser) { return &parser->settings->syntax; }

// Makes an event of what the arguments have gained since they had `size` bytes.
static bool emit_arguments(Parser *parser, uint32_t size) {
  Call *call = latest_call(parser);
  call->info.arguments = text_of(&call->arguments);
  parser_emit(parser, INGOT_REPLY_ARGUMENTS, &call->arguments, size);
  return true;
}

static bool add_to_arguments(Parser *parser, const char *text, size_t size) {
  Buffer *arguments = &latest_call(parser)->arguments;
  uint32_t before = arguments->size;
  buffer_add(parser->vm, arguments, text, size);
  return emit_arguments(parser, before);
}

static const char *make_id(Parser *parser) {
  char id[24];
  uint64_t bits = (parser->id_seed + parser->call_count + 1) * 0x9E3779B97F4A7C15;
  (void)snprintf(id, sizeof id, "call_%016llx", (unsigned long long)(bits ^ bits >> 29));
  return join_texts(parser->vm, id, "", "");
}

static bool begin_call(Parser *parser, const Tool *tool, uint32_t end) {
  Vm *vm = parser->vm;
  Call *calls = vm_reserve(vm, parser->calls, parser->call_count, 1, &parser->call_capacity, sizeof *calls);
  if (!calls) return false;
  Call call = {{sizeof call.info, make_id(parser), tool->name, ""}, tool};
  calls[parser->call_count++] = call;
  parser->calls = calls;
  parser_emit(parser, INGOT_REPLY_CALL, &(Buffer){(char *)tool->name, (uint32_t)strlen(tool->name)}, 0);
  parser->at = end;
  parser->depth = 0;
  parser->place = has_json_arguments(syntax_of(parser)) ? IN_JSON : BETWEEN_ARGUMENTS;
  return true;
}

static bool end_call(Parser *parser, uint32_t end) {
  bool is_last = latest_call(parser)->info.is_complete && !parser->settings->allows_many_calls;
  parser->at = end;
  parser->follows_call = true;
  parser->place = is_last ? STOPPED : IN_CONTENT;
  return true;
}

// What follows a name. JSON arguments must then open, unless they are left out, as in {"name": "now"}.
static Match match_middle(const Parser *parser, uint32_t *at) {
  const Syntax *syntax = syntax_of(parser);
  Match match = match_loose(parser, at, syntax->call_middle);
  if (!has_json_arguments(syntax) || match == MATCH_MAYBE) return match;
  bool is_left_out = match == MATCH_NO;
  if (is_left_out && match_loose(parser, at, "\"") != MATCH_YES) return MATCH_NO;
  uint32_t next = *at = skip_over(parser, *at, BLANKS);
  return match_exact(parser, &next, is_left_out ? "}" : "{");
}

static bool step_name(Parser *parser) {
  const Settings *settings = parser->settings;
  for (uint32_t i = 0; i < settings->tool_count; i++) {
    uint32_t end = parser->at;
    Match match = match_exact(parser, &end, settings->tools[i].name);
    if (match == MATCH_YES) match = match_middle(parser, &end);
    if (match == MATCH_MAYBE) return false;
    if (match == MATCH_YES) return begin_call(parser, &settings->tools[i], end);
  }
  parser->at = parser->call_at;
  parser->no_call_until = skip_over(parser, parser->at, BLANKS) + 1;
  parser->place = IN_CONTENT;
  return true;
}

// Arguments in JSON

static void end_json(Parser *parser) {
  Call *call = latest_call(parser);
  Vm trial = begin_trial(parser->vm);
  call->info.is_complete =
      parse_json(&trial, text_of(&call->arguments), call->arguments.size).type == VALUE_DICT;
  end_trial(parser->vm, &trial);
  parser->place = AT_CALL_CLOSE;
}

// Returns whether the character ends the object.
static bool follow_json(Parser *parser, char next) {
  bool is_escaped = parser->is_escaped;
  parser->is_escaped = parser->in_string && !is_escaped && next == '\\';
  if (next == '"' && !is_escaped) parser->in_string = !parser->in_string;
  if (!parser->in_string && next == '{') parser->depth++;
  return !parser->in_string && next == '}' && --parser->depth == 0;
}

static bool step_json(Parser *parser) {
  const char *text = parser->text.bytes;
  uint32_t begin = parser->at, end = begin;
  if (begin == parser->text.size) return false;
  bool is_left_out = !parser->depth && text[begin] == '}', ends = is_left_out;
  while (!ends && end < parser->text.size) {
    ends = text[end] == '<' && !parser->in_string; // a tag, where a brace is missing
    if (!ends) ends = follow_json(parser, text[end++]);
  }
  add_to_arguments(parser, is_left_out ? "{}" : text + begin, is_left_out ? 2 : end - begin);
  parser->at = end;
  if (ends) end_json(parser);
  return true;
}

static bool step_call_close(Parser *parser) {
  const char *close = syntax_of(parser)->call_close;
  uint32_t end = skip_over(parser, parser->at, BLANKS);
  Match match = match_loose(parser, &end, close);
  if (!match && *close == '}') { // models lose count of braces, and stop before the tag
    bool has_brace = match_exact(parser, &end, "}") == MATCH_YES;
    if (!has_brace) match = match_loose(parser, &end, close + 1);
  }
  return match != MATCH_MAYBE && end_call(parser, end);
}

// Tagged arguments

static bool close_arguments(Parser *parser, uint32_t end) {
  Call *call = latest_call(parser);
  const char *closer = call->arguments.size ? "}" : "{}";
  call->info.is_complete = true;
  add_to_arguments(parser, closer, strlen(closer));
  return end_call(parser, end);
}

static bool begin_argument(Parser *parser, const char *key, size_t key_size, uint32_t end) {
  Vm *vm = parser->vm;
  Call *call = latest_call(parser);
  uint32_t size = call->arguments.size;
  Value name = string_from_utf8(vm, key, key_size);
  buffer_add_text(vm, &call->arguments, size ? ", " : "{");
  buffer_add_json(vm, &call->arguments, name);
  buffer_add_text(vm, &call->arguments, ": ");
  Value root = call->tool->parameters;
  const Value *schema = dict_find(vm, member(root, "properties"), name);
  parser->value_types = schema ? argument_types(root, *schema) : TYPE_ANY;
  parser->at = parser->value_at = end;
  parser->place = AT_VALUE;
  return emit_arguments(parser, size);
}

static bool step_between(Parser *parser) {
  const Syntax *syntax = syntax_of(parser);
  const char *text = parser->text.bytes;
  uint32_t end = skip_over(parser, parser->at, BLANKS);
  if (end == parser->text.size && parser->is_over && !parser->is_cut) return close_arguments(parser, end);
  Match match = match_loose(parser, &end, syntax->call_close);
  if (match == MATCH_YES) return close_arguments(parser, end);

  if (!match) match = match_any_loose(parser, &end, syntax->ignored_tags);
  if (match == MATCH_YES) parser->at = end;
  if (match) return match == MATCH_YES;

  match = match_loose(parser, &end, syntax->argument_open);
  if (match == MATCH_MAYBE) return false;
  for (uint32_t key = end, at = end; match && at <= parser->text.size; end = ++at) {
    Match middle = match_loose(parser, &end, syntax->argument_middle);
    if (middle == MATCH_YES) return begin_argument(parser, text + key, at - key, end);
    if (middle == MATCH_MAYBE) return false;
    if (text[at] == '<' || text[at] == '\n') break;
  }
  return end_call(parser, parser->at);
}

static bool step_value_start(Parser *parser) {
  const char *open = syntax_of(parser)->verbatim_open;
  uint32_t end = skip_over(parser, parser->at, BLANKS);
  Match match = *open ? match_exact(parser, &end, open) : MATCH_NO;
  if (match == MATCH_MAYBE) return false;
  parser->is_verbatim = match == MATCH_YES;
  if (parser->is_verbatim) parser->at = parser->value_at = end;
  parser->place = IN_VALUE;
  return add_to_arguments(parser, "\"", parser->value_types == TYPE_STRING);
}

// Nothing escapes verbatim_close within a value, so it counts only before argument_close.
static Match match_value_end(const Parser *parser, uint32_t *at) {
  const Syntax *syntax = syntax_of(parser);
  if (!parser->is_verbatim) return match_exact(parser, at, syntax->argument_close);
  Match match = match_exact(parser, at, syntax->verbatim_close);
  if (match != MATCH_YES) return match;
  *at = skip_over(parser, *at, BLANKS);
  return match_loose(parser, at, syntax->argument_close);
}

// A string goes out as it comes. Any other value waits for its end, which settles its type.
static bool step_value(Parser *parser) {
  Vm *vm = parser->vm;
  Buffer *arguments = &latest_call(parser)->arguments;
  uint32_t size = arguments->size, begin = parser->at, at = begin, end = at;
  Match match = MATCH_NO;
  while (at < parser->text.size && !(match = match_value_end(parser, &end))) end = ++at;

  const char *value = parser->text.bytes + parser->value_at;
  bool is_whole = match == MATCH_YES;
  if (parser->value_types == TYPE_STRING) {
    buffer_add_escaped(vm, arguments, parser->text.bytes + begin, at - begin);
    if (is_whole) buffer_add_text(vm, arguments, "\"");
  } else if (is_whole) {
    add_typed_value(vm, arguments, value, at - parser->value_at, parser->value_types);
  } else if (parser->is_over) {
    buffer_add(vm, arguments, value, at - parser->value_at);
  }
  parser->at = is_whole ? end : at;
  if (is_whole)
    parser->place = BETWEEN_ARGUMENTS;
  else if (parser->is_over)
    end_call(parser, at);
  else if (at == begin)
    return false;
  return emit_arguments(parser, size);
}

bool parser_step_call(Parser *parser) {
  switch (parser->place) {
  case IN_NAME: return step_name(parser);
  case IN_JSON: return step_json(parser);
  case AT_CALL_CLOSE: return step_call_close(parser);
  case BETWEEN_ARGUMENTS: return step_between(parser);
  case AT_VALUE: return step_value_start(parser);
  default: return step_value(parser);
  }
}
