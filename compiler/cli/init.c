#include "compiler/cli/cli.h"

#include "compiler/recipe/print.h"

#include <stdlib.h>

static int run(int argc, char **argv) {
  Job *job = command_job();
  RecipeRequest request = {0};
  const Option options[] = {RECIPE_OPTIONS(request, TARGET_HELP), {NULL}};
  request.input = parse_with_operand(argc, argv, RECIPE_OPERAND, options);

  Recipe recipe;
  Error error;
  bool opened = recipe_open(job, &request, &recipe, &error);
  if (opened) recipe_print(&recipe, stdout);
  recipe_close(&recipe);
  return opened ? EXIT_SUCCESS : report_failure(&error);
}

const Command INIT_COMMAND = {
    .name = "init",
    .summary = "Prints a commented recipe, with every default filled in.",
    .usage = "SOURCE|RECIPE [OPTIONS]",
    .details = "SOURCE is a folder, a file or hf:ORG/NAME[/FILE][@REVISION]. Only the weights that hold\n"
               "part of the model's shape are downloaded: a GGUF file's, or an adapter's.",
    .run = run,
};
