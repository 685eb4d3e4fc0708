// The commands' input, output and ways to fail.
#include "runtime/cli/cli.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

void die(int exit_status, const char *format, ...) {
  (void)fflush(stdout);
  (void)fputs("ingot: ", stderr);
  va_list arguments;
  va_start(arguments, format);
  (void)vfprintf(stderr, format, arguments);
  va_end(arguments);
  (void)fputc('\n', stderr);
  _Exit(exit_status); // a driver's exit handlers are not safe while it has work queued
}

void check(ingot_status status, const ingot_error *error) {
  if (status != INGOT_OK)
    die(status == INGOT_ERROR_ARGUMENT ? EXIT_USAGE : EXIT_FAILURE, "%s", error->message);
}

void *resize(void *block, size_t count, size_t size) {
  void *resized = count <= SIZE_MAX / size ? realloc(block, count ? count * size : 1) : NULL;
  if (!resized) die(EXIT_FAILURE, "out of memory");
  return resized;
}

double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double rate(double tokens, double seconds) { return tokens > 0 && seconds > 0 ? tokens / seconds : 0; }

double in_mib(uint64_t bytes) { return (double)bytes / (1 << 20); }

void flush_output(void) {
  if (fflush(stdout) != 0 || ferror(stdout))
    die(EXIT_FAILURE, "cannot write standard output: %s", strerror(errno));
}

void print_json(json_t *value) {
  if (!value) die(EXIT_FAILURE, "cannot make JSON of text that is not UTF-8");
  json_dumpf(value, stdout, JSON_REAL_PRECISION(7));
  json_decref(value);
  putchar('\n');
}

char *json_as_text(json_t *value) {
  char *text = json_dumps(value, 0);
  if (!text) die(EXIT_FAILURE, "out of memory");
  json_decref(value);
  return text;
}

json_t *speculation_as_json(json_int_t drafted, json_int_t accepted, json_int_t passes) {
  return json_pack("{sI sI sI}", "drafted", drafted, "accepted", accepted, "passes", passes);
}

json_t *tokens_as_json(const uint32_t *tokens, size_t count) {
  json_t *array = json_array();
  for (size_t i = 0; i < count; i++) json_array_append_new(array, json_integer(tokens[i]));
  return array;
}
