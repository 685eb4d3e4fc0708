// Compares a syntax's literals with text that may not all have arrived.
#include "runtime/embedded/chat/reply/parser.h"

#include <string.h>

Match match_exact(const Parser *parser, uint32_t *at, const char *literal) {
  uint32_t end = *at;
  for (; *literal; literal++, end++) {
    if (end == parser->text.size) return parser->is_over ? MATCH_NO : MATCH_MAYBE;
    if (parser->text.bytes[end] != *literal) return MATCH_NO;
  }
  *at = end;
  return MATCH_YES;
}

static Match match_in(const Parser *parser, uint32_t *at, const char *literal, bool may_go_on) {
  uint32_t end = *at;
  while (*literal) {
    if (end == parser->text.size && may_go_on) return MATCH_MAYBE;
    char next = text_of(&parser->text)[end];
    bool is_same = next == *literal || (next == '\'' && *literal == '"');
    if (is_same || is_blank(*literal))
      literal++, end += is_same;
    else if (is_blank(next) && end > *at)
      end++;
    else
      return MATCH_NO;
  }
  *at = end;
  return MATCH_YES;
}

Match match_loose(const Parser *parser, uint32_t *at, const char *literal) {
  return match_in(parser, at, literal, !parser->is_over);
}

Match match_closing(const Parser *parser, uint32_t *at, const char *literal) {
  Match match = match_in(parser, at, literal, true);
  if (match != MATCH_MAYBE || !parser->is_over) return match;
  *at = parser->text.size;
  return MATCH_YES;
}

Match match_any_loose(const Parser *parser, uint32_t *at, TextList literals) {
  Match match = MATCH_NO;
  for (uint32_t i = 0; i < literals.count && !match; i++) match = match_loose(parser, at, literals.items[i]);
  return match;
}

uint32_t skip_over(const Parser *parser, uint32_t at, const char *set) {
  return at + (uint32_t)strspn(text_of(&parser->text) + at, set);
}
