// Arguments in tags, which become JSON as they come.
#include "runtime/embedded/chat/reply/arguments.h"
#include "runtime/embedded/chat/reply/parser.h"

#include <string.h>

static bool close_arguments(Parser *parser) {
  Call *call = latest_call(parser);
  const char *closer = call->arguments.size ? "}" : "{}";
  call->info.is_complete = true;
  parser->place = AT_CALL_CLOSE;
  return add_to_arguments(parser, closer, strlen(closer));
}

static bool begin_argument(Parser *parser, const char *key, size_t key_size, uint32_t end) {
  Vm *vm = parser->vm;
  Call *call = latest_call(parser);
  uint32_t size = call->arguments.size;
  Value name = string_from_utf8(vm, key, key_size);
  buffer_add_text(vm, &call->arguments, size ? ", " : "{");
  buffer_add_json(vm, &call->arguments, name);
  buffer_add_text(vm, &call->arguments, ": ");
  const Value *schema = dict_find(vm, parameters_member(vm, call->tool, "properties"), name);
  parser->value_types = schema ? argument_types(vm, &call->tool->parameters, schema) : TYPE_ANY;
  parser->at = parser->value_at = end;
  parser->place = AT_VALUE;
  return emit_arguments(parser, size);
}

static bool step_between(Parser *parser) {
  const Syntax *syntax = &parser->settings->syntax;
  const char *text = parser->text.bytes;
  uint32_t end = skip_over(parser, parser->at, BLANKS);
  Match match = (parser->is_cut ? match_loose : match_closing)(parser, &end, syntax->call_close);
  if (!match && *syntax->call_joint) match = match_loose(parser, &end, syntax->call_joint);
  if (match == MATCH_YES) return close_arguments(parser);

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
  const char *open = parser->settings->syntax.verbatim_open;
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
  const Syntax *syntax = &parser->settings->syntax;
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

bool parser_step_tags(Parser *parser) {
  if (parser->place == BETWEEN_ARGUMENTS) return step_between(parser);
  return parser->place == AT_VALUE ? step_value_start(parser) : step_value(parser);
}
