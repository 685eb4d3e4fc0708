#include "runtime/common/options.h"

#include "runtime/common/program.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OPTION_LIMIT = 48, FIRST_LONG_CODE = 256, HELP_COLUMN = 32 };

bool take_count(const char **text, uint64_t most, uint64_t *value) {
  if (!isdigit((unsigned char)**text)) return false;
  char *end;
  errno = 0;
  *value = strtoull(*text, &end, 10);
  *text = end;
  return errno == 0 && *value <= most;
}

static uint64_t read_count(const Option *option, const char *text, uint64_t least, uint64_t most) {
  uint64_t value;
  const char *rest = text;
  if (take_count(&rest, most, &value) && !*rest && value >= least) return value;
  usage_error("--%s takes a whole number from %llu to %llu, not '%s'", option->name,
              (unsigned long long)least, (unsigned long long)most, text);
}

static float read_float(const Option *option, const char *text) {
  char *end;
  float value = strtof(text, &end);
  if (end == text || *end || !isfinite(value))
    usage_error("--%s takes a number, not '%s'", option->name, text);
  return value;
}

static double read_real(const Option *option, const char *text) {
  char *end;
  double value = strtod(text, &end);
  if (end != text && !*end && value >= option->least && value <= option->most) return value;
  usage_error("--%s takes a number from %g to %g, not '%s'", option->name, option->least, option->most, text);
}

static void append(Texts *texts, const char *text) {
  texts->items = resize((void *)texts->items, texts->count + 1, sizeof *texts->items);
  texts->items[texts->count++] = text;
}

static void store(const Option *option, const char *text) {
  void *value = option->value;
  switch (option->type) {
  case OPTION_FLAG: *(bool *)value = true; break;
  case OPTION_TEXT: *(const char **)value = text; break;
  case OPTION_TEXTS: append(value, text); break;
  case OPTION_COUNT: *(Count *)value = (Count){true, read_count(option, text, 0, UINT32_MAX)}; break;
  case OPTION_COUNT64: *(Count *)value = (Count){true, read_count(option, text, 0, UINT64_MAX)}; break;
  case OPTION_NUMBER: *(Number *)value = (Number){true, read_float(option, text)}; break;
  case OPTION_INTEGER:
    *(uint32_t *)value = (uint32_t)read_count(option, text, (uint64_t)option->least, (uint64_t)option->most);
    break;
  case OPTION_REAL: *(double *)value = read_real(option, text); break;
  case OPTION_CALL: option->take(value, text); break;
  }
}

static _Noreturn void print_help(const Option *options) {
  print_command_usage();
  for (const Option *option = options; option->name; option++) {
    if (!option->help) continue;
    int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
    width += printf("--%s %s", option->name, option->placeholder ? option->placeholder : "");
    printf("%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", option->help);
  }
  flush_output();
  _Exit(EXIT_SUCCESS);
}

// getopt_long takes any unambiguous start of a name, so each new option could break somebody's script.
static int next_option(int argc, char **argv, const char *letters, const struct option *options) {
  int found = -1;
  int code = getopt_long(argc, argv, letters, options, &found);
  const char *word = argv[found >= 0 && optarg == argv[optind - 1] ? optind - 2 : optind - 1];
  // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): getopt_long has just read that word
  bool is_cut_short = found >= 0 && strcspn(word + strlen("--"), "=") != strlen(options[found].name);
  if (code == ':') usage_error("%s needs a value", word);
  if (code == '?' && optopt >= FIRST_LONG_CODE)
    usage_error("%.*s takes no value", (int)strcspn(word, "="), word);
  if (code == '?' && optopt > 0) usage_error("unknown option -%c", optopt);
  if (code == '?' || is_cut_short) usage_error("unknown option %s", word);
  return code;
}

Texts parse_with_operands(int argc, char **argv, const Option *options) {
  struct option long_options[OPTION_LIMIT + 2] = {{"help", no_argument, NULL, 'h'}};
  char letters[2 * OPTION_LIMIT + 4] = "-:h"; // operands come in order, and a missing value is told apart
  size_t letter_count = strlen(letters);
  for (int i = 0; options[i].name && i < OPTION_LIMIT; i++) {
    bool takes_value = options[i].type != OPTION_FLAG;
    long_options[i + 1] = (struct option){options[i].name, takes_value, NULL, FIRST_LONG_CODE + i};
    if (options[i].letter) letters[letter_count++] = options[i].letter;
    if (options[i].letter && takes_value) letters[letter_count++] = ':';
  }

  Texts operands = {0};
  for (int code; (code = next_option(argc, argv, letters, long_options)) != -1;) {
    if (code == 'h') print_help(options);
    if (code == 1) append(&operands, optarg);
    for (int i = 0; options[i].name; i++)
      if (code == FIRST_LONG_CODE + i || code == options[i].letter) store(&options[i], optarg);
  }
  for (; optind < argc; optind++) append(&operands, argv[optind]);
  return operands;
}

const char *parse_with_optional_operand(int argc, char **argv, const Option *options) {
  Texts operands = parse_with_operands(argc, argv, options);
  if (operands.count > 1) usage_error("unexpected argument '%s'", operands.items[1]);
  const char *operand = operands.count ? operands.items[0] : NULL;
  free((void *)operands.items);
  return operand;
}

const char *parse_with_operand(int argc, char **argv, const char *what, const Option *options) {
  const char *operand = parse_with_optional_operand(argc, argv, options);
  if (!operand || !*operand) usage_error("name %s", what);
  return operand;
}

void parse_options(int argc, char **argv, const Option *options) {
  const char *operand = parse_with_optional_operand(argc, argv, options);
  if (operand) usage_error("unexpected argument '%s'", operand);
}
