#include "compiler/cli/cli.h"

#include <stdlib.h>
#include <string.h>

int take_count(const Command *command, const char *flag, const char *text, uint32_t most, uint32_t *count) {
  char *end;
  long long value = strtoll(text, &end, 10);
  if (*end || value < 1 || value > most)
    return usage_error(command, "%s takes a number from 1 to %u, not '%s'", flag, most, text);
  *count = (uint32_t)value;
  return 0;
}

int take_number(const Command *command, const char *flag, const char *text, double least, double most,
                double *number) {
  char *end;
  *number = strtod(text, &end);
  if (*text && !*end && *number >= least && *number <= most) return 0;
  return usage_error(command, "%s takes a number from %g to %g, not '%s'", flag, least, most, text);
}

int take_recipe_option(const Command *command, Job *job, int option, char **argv, RecipeRequest *request) {
  switch (option) {
  case OPTION_WEIGHTS: request->weights = optarg; return 0;
  case OPTION_QUANTIZATION: request->quantization = optarg; return 0;
  case OPTION_TARGET: PUSH(&job->arena, request->targets, optarg); return 0;
  case OPTION_FOLLOW_LINKS: request->follows_links = true; return 0;
  case OPTION_SET:
    if (optarg[0] == '=' || !strchr(optarg, '='))
      return usage_error(command, "--set takes KEY=VALUE, not '%s'", optarg);
    PUSH(&job->arena, request->assignments, optarg);
    return 0;
  default: return refuse_option(command, option, argv);
  }
}

int refuse_option(const Command *command, int option, char **argv) {
  if (option == ':') return usage_error(command, "%s needs a value", argv[optind - 1]);
  if (optopt >= OPTION_WEIGHTS) return usage_error(command, "%s takes no value", argv[optind - 1]);
  if (optopt) return usage_error(command, "unknown option -%c", optopt);
  return usage_error(command, "unknown option %s", argv[optind - 1]);
}

int take_operand(const Command *command, int argc, char **argv, const char *what, const char **operand) {
  if (optind == argc || !argv[optind][0]) return usage_error(command, "name %s", what);
  if (optind + 1 < argc) return usage_error(command, "unexpected argument '%s'", argv[optind + 1]);
  *operand = argv[optind];
  return 0;
}

int take_recipe_input(const Command *command, int argc, char **argv, RecipeRequest *request) {
  return take_operand(command, argc, argv, "a recipe or a checkpoint", &request->input);
}
