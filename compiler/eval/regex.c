#include "compiler/eval/regex.h"

#include "compiler/base/path.h"

#include <ctype.h>
#include <locale.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PATTERN = 1024, MAX_EXPANDED = 8192 };

static const char *perl_escape(char letter) {
  switch (letter) {
  case 'd': return "[0-9]";
  case 'D': return "[^0-9]";
  case 'n': return "\n";
  case 't': return "\t";
  default: return NULL;
  }
}

// The length of the bracket expression at `start`, or of all the rest if it is not closed.
static size_t bracket_length(const char *start) {
  const char *at = start + 1;
  at += *at == '^';
  at += *at == ']';
  for (; *at && *at != ']'; at++) {
    const char *class_end = starts_with(at, "[:") ? strstr(at, ":]") : NULL;
    if (class_end) at = class_end + 1;
  }
  return (size_t)(at - start) + (*at == ']');
}

static size_t token_length(const char *at) {
  if (*at == '{') return strcspn(at, "}") + (strchr(at, '}') != NULL);
  return *at == '[' ? bracket_length(at) : 1U + (at[0] == '\\' && at[1]);
}

// How many copies of its operand regcomp makes for a token; 0 if it is no repeat.
static uint64_t copies_for(const char *token) {
  if (*token != '{') return *token == '+' ? 2 : *token == '*' || *token == '?';
  char *end;
  uint64_t count = strtoull(token + 1, &end, 10);
  if (*end == ',') count = end[1] == '}' ? count + 1 : strtoull(end + 1, NULL, 10);
  return count > MAX_EXPANDED ? MAX_EXPANDED + 1 : count + !count;
}

// Repeats of repeats multiply, and a few bytes of them would fill all memory.
static bool check_expansion(const char *at, Error *error) {
  uint64_t size = 0, operand = 0, group_starts[MAX_PATTERN];
  for (size_t depth = 0; *at && size <= MAX_EXPANDED; at += token_length(at)) {
    uint64_t copies = copies_for(at);
    if (*at == '(') group_starts[depth++] = size;
    size += copies ? operand * (copies - 1) : 1;
    operand = copies ? operand * copies : *at == ')' && depth ? size - group_starts[--depth] : 1;
  }
  return size <= MAX_EXPANDED ||
         fail(error, "it is over %d long once its repeats are written out", MAX_EXPANDED);
}

static bool translate(Arena *arena, const char *at, Bytes *posix, Error *error) {
  for (size_t length; *at; at += length) {
    length = token_length(at);
    const char *replacement = *at == '\\' ? perl_escape(at[1]) : NULL;
    if (*at == '[' && memchr(at, '\\', length))
      return fail(error, "a backslash within [ ] is not supported; write [0-9] or [[:space:]]");
    if (*at == '\\' && !replacement && isalnum((unsigned char)at[1]) && !strchr("wWsSbB", at[1]))
      return fail(error, "\\%c is not supported", at[1]);
    if (strchr("(*+?{}", *at) && at[length] == '?')
      return fail(error, "%c? is not supported", at[length - 1]);
    bytes_append(arena, posix, replacement ? replacement : at, replacement ? strlen(replacement) : length);
  }
  bytes_append(arena, posix, NULL, 1);
  return true;
}

static bool search(const char *posix, int flags, const char *text, bool *found, Error *error) {
  regex_t regex;
  int status = regcomp(&regex, posix, REG_EXTENDED | REG_NOSUB | flags);
  if (status) {
    regerror(status, &regex, error->message, sizeof error->message);
    return false;
  }
  *found = !regexec(&regex, text, 0, NULL, 0);
  regfree(&regex);
  return true;
}

bool regex_search(const char *pattern, const char *text, bool *found, Error *error) {
  if (strlen(pattern) > MAX_PATTERN) return fail(error, "the pattern is over %d bytes", MAX_PATTERN);
  bool any_case = starts_with(pattern, "(?i)");
  Arena arena = {0};
  Bytes posix = {0};
  locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0), own = uselocale(utf8);
  bool valid = check_expansion(pattern, error) &&
               translate(&arena, pattern + (any_case ? strlen("(?i)") : 0), &posix, error) &&
               search((const char *)posix.items, any_case ? REG_ICASE : 0, text, found, error);
  uselocale(own);
  if (utf8) freelocale(utf8);
  arena_free(&arena);
  return valid || fail_within(error, "the pattern '%s'", pattern);
}
