#include "runtime/cli/input.h"

#include "runtime/cli/cli.h"
#include "runtime/common/text.h"

#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static TextReader reader = {STDIN_FILENO};

static char *checked(char *text) {
  if (reader.problem) die(EXIT_FAILURE, "cannot read standard input: %s", reader.problem);
  return text;
}

char *read_input(size_t *size) { return checked(text_read_rest(&reader, size)); }

char *read_input_verbatim(size_t *size) {
  reader.is_verbatim = true;
  return read_input(size);
}

char *read_input_line(void) { return checked(text_read_line(&reader)); }

// A pipe that was only inherited never ends, and then the user should learn what the command is waiting for.
static bool has_piped_input(void) {
  enum { QUIET_MILLISECONDS = 3000 };
  struct stat status;
  if (fstat(STDIN_FILENO, &status) || S_ISCHR(status.st_mode)) return false;
  if (!poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, QUIET_MILLISECONDS))
    (void)fputs("ingot: waiting for standard input; if there is none, run with </dev/null\n", stderr);
  return true;
}

// The flag's text comes last, where a small model is likeliest to heed an instruction.
char *read_input_before(const char *flag_text, bool wanted, size_t *size) {
  *size = 0;
  char *text = !flag_text || wanted || has_piped_input() ? read_input(size) : NULL;
  if (!flag_text) return text;
  const char *gap = "";
  if (*size) gap = text[*size - 1] == '\n' ? "\n" : "\n\n";
  size_t room = strlen(gap) + strlen(flag_text) + 1;
  text = resize(text, *size + room, 1);
  *size += (size_t)snprintf(text + *size, room, "%s%s", gap, flag_text);
  return text;
}

uint32_t *parse_tokens(const char *text, size_t *count) {
  static const char SEPARATORS[] = ", \t\r\n[]";
  size_t size;
  char *input = strcmp(text, "-") == 0 ? read_input(&size) : NULL;
  if (input) text = input;
  uint32_t *tokens = resize(NULL, strlen(text) / 2 + 1, sizeof *tokens);
  *count = 0;
  for (text += strspn(text, SEPARATORS); *text; text += strspn(text, SEPARATORS)) {
    const char *start = text;
    uint64_t token;
    if (!take_count(&text, UINT32_MAX, &token) || !strchr(SEPARATORS, *text))
      die(EXIT_USAGE, "'%.*s' is not a token id", (int)strcspn(start, SEPARATORS), start);
    tokens[(*count)++] = (uint32_t)token;
  }
  free(input);
  return tokens;
}
