#include "runtime/common/progress.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_WIDTH = 24, FIGURES_WIDTH = 32 };

static struct {
  const char *label;
  int percent;
  atomic_bool is_open; // a bar is drawn and the cursor is still on it
} shown;

void progress_end(void) {
  if (atomic_exchange(&shown.is_open, false)) (void)fputc('\n', stderr);
}

void progress_clear(void) {
  if (atomic_exchange(&shown.is_open, false)) (void)fputs("\r\033[K", stderr);
}

static void draw_bar(const char *label, int percent, double done, double total, const char *unit) {
  struct winsize window;
  int columns = !ioctl(STDERR_FILENO, TIOCGWINSZ, &window) && window.ws_col ? window.ws_col : 80;
  int label_width = columns - BAR_WIDTH - FIGURES_WIDTH; // a line that wrapped could not be redrawn
  char bar[BAR_WIDTH + 1] = "";
  for (int i = 0; i < BAR_WIDTH; i++) bar[i] = i < percent * BAR_WIDTH / 100 ? '#' : '-';
  (void)fprintf(stderr, "\r%.*s [%s] %3d%% %.0f/%.0f %s\033[K", label_width > 0 ? label_width : 0, label, bar,
                percent, done, total, unit);
  shown.is_open = true;
  if (percent == 100) progress_end();
}

void progress_show(const char *label, double done, double total, const char *unit, int log_step) {
  bool terminal = isatty(STDERR_FILENO);
  int percent = (int)(done * 100 / total);
  if (!terminal) percent -= percent % log_step;
  if (label == shown.label && percent == shown.percent) return;
  if (label != shown.label) progress_end();
  shown.label = label;
  shown.percent = percent;
  if (terminal)
    draw_bar(label, percent, done, total, unit);
  else
    (void)fprintf(stderr, "%s: %d%% of %.0f %s\n", label, percent, total, unit);
}
