#include "runtime/cli/lines.h"

#include "runtime/cli/cli.h"
#include "runtime/cli/input.h"

#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { HISTORY_LINES = 1000 };

struct LineReader {
  EditLine *editor; // NULL unless the input is a terminal
  History *history;
  FILE *echo;
  bool continues;
};

static volatile sig_atomic_t interrupted;

static void note_interrupt(int number) {
  (void)number;
  interrupted = true;
}

static unsigned char abandon_line(EditLine *editor, wint_t key) {
  (void)editor, (void)key;
  interrupted = true;
  return CC_EOF;
}

// The editor notices a signal only while it waits for a key, and would miss a Ctrl-C that comes as it draws.
static void read_ctrl_c_as_a_key(EditLine *editor) {
  el_set(editor, EL_SETTY, "-d", "-intr", NULL);
  el_wset(editor, EL_ADDFN, L"abandon-line", L"Drop the line", abandon_line);
  el_set(editor, EL_BIND, "^C", "abandon-line", NULL);
  el_set(editor, EL_BIND, "-a", "^C", "abandon-line", NULL); // vi's command mode
}

static const char *prompt(EditLine *editor) {
  LineReader *reader = NULL;
  el_get(editor, EL_CLIENTDATA, &reader);
  return reader->continues ? ". " : "> ";
}

LineReader *line_reader_open(void) {
  LineReader *reader = resize(NULL, 1, sizeof *reader);
  *reader = (LineReader){.echo = isatty(STDOUT_FILENO) ? stdout : stderr};
  if (!isatty(STDIN_FILENO)) return reader;

  (void)signal(SIGINT, SIG_IGN); // a Ctrl-C that just misses a reply must not end the conversation

  // libedit drops the characters that its locale lacks, and prompts are UTF-8.
  (void)setlocale(LC_CTYPE, "");
  if (strcmp(nl_langinfo(CODESET), "UTF-8") != 0) (void)setlocale(LC_CTYPE, "C.UTF-8");
  reader->editor = el_init("ingot", stdin, reader->echo, stderr);
  reader->history = history_init();
  if (!reader->editor || !reader->history) die(EXIT_FAILURE, "cannot start the line editor");
  HistEvent event;
  history(reader->history, &event, H_SETSIZE, HISTORY_LINES);
  el_set(reader->editor, EL_CLIENTDATA, reader);
  el_set(reader->editor, EL_PROMPT, prompt);
  el_set(reader->editor, EL_EDITOR, "emacs");
  el_set(reader->editor, EL_SIGNAL, 1);
  el_set(reader->editor, EL_HIST, history, reader->history);
  el_source(reader->editor, NULL);
  read_ctrl_c_as_a_key(reader->editor);
  return reader;
}

void line_reader_close(LineReader *reader) {
  if (reader->editor) {
    el_end(reader->editor);
    history_end(reader->history);
  }
  free(reader);
}

bool line_reader_is_terminal(const LineReader *reader) { return reader->editor != NULL; }

// Removes the character if the text ends with it.
static bool chop(char *text, char last) {
  size_t size = strlen(text);
  if (!size || text[size - 1] != last) return false;
  text[size - 1] = '\0';
  return true;
}

static char *read_edited(LineReader *reader) {
  char *text = NULL;
  size_t size = 0;
  reader->continues = false;
  do {
    int count = 0;
    const char *line = el_gets(reader->editor, &count);
    if (!line) {
      (void)fputc('\n', reader->echo);
      free(text);
      return interrupted ? strdup("") : NULL;
    }
    text = resize(text, size + strlen(line) + 2, 1);
    memcpy(text + size, line, strlen(line) + 1);
    chop(text, '\n');
    reader->continues = chop(text, '\\');
    size = strlen(text);
    if (reader->continues) text[size++] = '\n';
  } while (reader->continues);

  HistEvent event;
  if (size) history(reader->history, &event, H_ENTER, text);
  return text;
}

char *read_line(LineReader *reader) {
  if (!reader->editor) return read_input_line();
  // Ctrl-C stays a signal if the user's editrc turns editing off.
  struct sigaction action = {.sa_handler = note_interrupt}, previous;
  interrupted = false;
  sigaction(SIGINT, &action, &previous);
  char *line = read_edited(reader);
  sigaction(SIGINT, &previous, NULL);
  return line;
}
