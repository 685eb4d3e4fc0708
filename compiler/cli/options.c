#include "compiler/cli/cli.h"

#include <string.h>

void take_target(void *request, const char *text) {
  PUSH(&command_job()->arena, ((RecipeRequest *)request)->targets, text);
}

void take_assignment(void *request, const char *text) {
  if (text[0] == '=' || !strchr(text, '=')) usage_error("--set takes KEY=VALUE, not '%s'", text);
  PUSH(&command_job()->arena, ((RecipeRequest *)request)->assignments, text);
}
