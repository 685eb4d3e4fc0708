// Arguments whose keys are bare, and whose strings stand between two `string_quote`s with no escapes. They
// are respelt as JSON while they stream.
#include "runtime/embedded/chat/grammar/grammar.h"
#include "runtime/embedded/chat/reply/parser.h"

#include <string.h>

enum { IN_STRING = '<' }; // for Nesting.quote

static Match respell_word(Parser *parser, Buffer *json) {
  const char *word = parser->text.bytes + parser->at;
  size_t size = strcspn(word, NOT_IN_BARE_KEYS);
  if (!size || is_blank(*word)) return MATCH_NO;
  if (parser->at + size == parser->text.size && !parser->is_over) return MATCH_MAYBE;
  parser->at += (uint32_t)size;
  bool is_key = word[size] == ':';
  while (is_blank(word[size - 1])) size--;
  if (is_key) {
    buffer_add_text(parser->vm, json, "\"");
    buffer_add_escaped(parser->vm, json, word, size);
    buffer_add_text(parser->vm, json, "\"");
  } else { // templates write null as Python does
    buffer_add(parser->vm, json, size == 4 && memcmp(word, "None", size) == 0 ? "null" : word, size);
  }
  return MATCH_YES;
}

Match parser_respell(Parser *parser, Buffer *json) {
  const char *quote = parser->settings->syntax.string_quote;
  Nesting *nesting = &parser->nesting;
  if (!*quote || nesting->quote == '"') return MATCH_NO;
  Match match = match_exact(parser, &parser->at, quote);
  if (match == MATCH_YES) {
    nesting->quote = nesting->quote ? 0 : IN_STRING;
    buffer_add_text(parser->vm, json, "\"");
  }
  if (match) return match;
  if (!nesting->quote) return respell_word(parser, json);
  const char *text = parser->text.bytes + parser->at;
  size_t size = 1 + strcspn(text + 1, (char[2]){*quote});
  buffer_add_escaped(parser->vm, json, text, size);
  parser->at += (uint32_t)size;
  return MATCH_YES;
}
