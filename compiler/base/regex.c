#include "compiler/base/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { HEAP_LIMIT_KIB = 64 << 10 };

struct Regex {
  pcre2_code *code;
  pcre2_match_context *limits;
  pcre2_match_data *match;
};

static void *allocate(size_t size, void *arena) { return arena_alloc(arena, 1, size); }
static void leave(void *memory, void *arena) { (void)memory, (void)arena; }

static bool fail_with(int status, Error *error) {
  pcre2_get_error_message(status, (PCRE2_UCHAR *)error->message, sizeof error->message);
  return false;
}

Regex *regex_compile(Arena *arena, const char *pattern, uint32_t step_limit, Error *error) {
  pcre2_general_context *memory = pcre2_general_context_create(allocate, leave, arena);
  int status;
  size_t offset;
  pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                                   PCRE2_UTF | PCRE2_UCP | PCRE2_DOTALL | PCRE2_NEVER_BACKSLASH_C, &status,
                                   &offset, pcre2_compile_context_create(memory));
  if (!code) {
    fail_with(status, error);
    return NULL;
  }
  Regex *regex = NEW(arena, Regex, 1);
  *regex =
      (Regex){code, pcre2_match_context_create(memory), pcre2_match_data_create_from_pattern(code, memory)};
  pcre2_set_match_limit(regex->limits, step_limit);
  pcre2_set_heap_limit(regex->limits, HEAP_LIMIT_KIB);
  return regex;
}

bool regex_search(Regex *regex, const char *text, size_t *offset, bool *found, Error *error) {
  int status = pcre2_match(regex->code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, *offset, 0, regex->match,
                           regex->limits);
  *found = status > 0;
  if (*found) *offset = pcre2_get_ovector_pointer(regex->match)[1];
  return *found || status == PCRE2_ERROR_NOMATCH || fail_with(status, error);
}

const char *regex_group(const Regex *regex, const char *name) {
  PCRE2_UCHAR *text;
  size_t size;
  return pcre2_substring_get_byname(regex->match, (PCRE2_SPTR)name, &text, &size) ? "" : (const char *)text;
}
