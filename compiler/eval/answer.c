#include "compiler/eval/answer.h"

#include "compiler/base/path.h"
#include "compiler/base/regex.h"
#include "compiler/eval/number.h"

#include <string.h>

#define SPACES " \t\n\r\f\v"

enum { MAX_PATTERN = 1024, STEP_LIMIT = 1000000 };

bool match_find(const char *name, Match *match) {
  static const char *const NAMES[] = {"exact", "regex", "number", "gsm8k"};
  for (*match = 0; *match < COUNT_OF(NAMES); ++*match)
    if (!strcmp(name, NAMES[*match])) return true;
  return false;
}

static const char *trimmed(Arena *arena, const char *text) {
  text += strspn(text, SPACES);
  size_t size = strlen(text);
  while (size && strchr(SPACES, text[size - 1])) size--;
  return arena_format(arena, "%.*s", (int)size, text);
}

static bool number_matches(Arena *arena, Answer answer, const char *reply) {
  const char *found = NULL;
  if (answer.match == MATCH_GSM8K) found = number_last_after(arena, reply, "####");
  if (answer.match == MATCH_GSM8K && !found) found = number_last_after(arena, reply, "\\\\boxed\\{");
  if (!found) found = number_last(arena, reply);
  return found && !strcmp(found, number_parse(arena, trimmed(arena, answer.text)));
}

static bool pattern_matches(Arena *arena, const char *pattern, const char *reply, bool *matches,
                            Error *error) {
  if (strlen(pattern) > MAX_PATTERN) return fail(error, "the pattern is over %d bytes", MAX_PATTERN);
  Regex *regex = regex_compile(arena, pattern, STEP_LIMIT, error);
  return (regex && regex_search(regex, reply, &(size_t){0}, matches, error)) ||
         fail_within(error, "the pattern '%s'", pattern);
}

bool answer_check(Answer answer, Error *error) {
  Arena arena = {0};
  bool valid = true;
  if (answer.match == MATCH_REGEX)
    valid = pattern_matches(&arena, answer.text, "", &(bool){0}, error);
  else if (answer.match != MATCH_EXACT && !number_parse(&arena, trimmed(&arena, answer.text)))
    valid = fail(error, "'%s' is not a number such as -12.5", answer.text);
  arena_free(&arena);
  return valid;
}

// A reply that was cut off while it reasoned has no answer.
static const char *after_reasoning(const char *reply) {
  static const char END[] = "</think>";
  const char *end = strstr(reply, END);
  if (end) return end + strlen(END);
  return starts_with(reply + strspn(reply, SPACES), "<think>") ? "" : reply;
}

bool answer_matches(Answer answer, const char *reply, bool *matches, Error *error) {
  Arena arena = {0};
  reply = trimmed(&arena, after_reasoning(reply));
  bool judged = true;
  if (answer.match == MATCH_EXACT)
    *matches = !strcmp(reply, trimmed(&arena, answer.text));
  else if (answer.match == MATCH_REGEX)
    judged = pattern_matches(&arena, answer.text, reply, matches, error);
  else
    *matches = number_matches(&arena, answer, reply);
  arena_free(&arena);
  return judged;
}
