// What ingotc's commands share. A command is a file that defines a Command, listed in main.c.
#pragma once

#include "compiler/recipe/recipe.h"
#include "runtime/cli/whole_options.h"

enum { EXIT_USAGE = 2, MAX_THREADS = 1024 };

typedef struct {
  const char *name, *summary;
  const char *usage;   // what follows the name
  const char *options; // the lines of --help
  // `argv[0]` is the command's name. Returns the exit status.
  int (*run)(Job *job, int argc, char **argv);
} Command;

extern const Command INIT_COMMAND, COMPILE_COMMAND, TUNE_COMMAND;
extern const Command CALIBRATE_COMMAND, DEQUANTIZE_COMMAND, PUBLISH_COMMAND, VERIFY_COMMAND, EVAL_COMMAND;

// Both print to stderr and return the exit status.
int usage_error(const Command *command, const char *format, ...) __attribute__((format(printf, 2, 3)));
int report_failure(const Error *error);

// Draws progress on stderr: a bar on a terminal, and otherwise a line for each long step.
Reporter terminal_reporter(void);

// Both read an option's value, and return 0 or the exit status of a usage error.
int take_count(const Command *command, const char *flag, const char *text, uint32_t most, uint32_t *count);
int take_number(const Command *command, const char *flag, const char *text, double least, double most,
                double *number);

// For getopt_long, in every command that reads a recipe. A command's own codes start at OPTION_OWN.
enum {
  OPTION_WEIGHTS = 256,
  OPTION_QUANTIZATION,
  OPTION_TARGET,
  OPTION_SET,
  OPTION_FOLLOW_LINKS,
  OPTION_OWN
};

// clang-format off
#define RECIPE_OPTIONS \
  {"weights", required_argument, NULL, OPTION_WEIGHTS}, \
  {"quantization", required_argument, NULL, OPTION_QUANTIZATION}, \
  {"target", required_argument, NULL, OPTION_TARGET}, \
  {"set", required_argument, NULL, OPTION_SET}, \
  {"follow-links", no_argument, NULL, OPTION_FOLLOW_LINKS}

#define RECIPE_OPTIONS_HELP \
  "      --weights SOURCE  the checkpoint, in place of the recipe's\n" \
  "      --quantization Q  q4, q4f16_1, q6, q8, q0f16, ...; by default q4, or a quantized source's own\n" \
  "      --target T        vulkan (the default), webgpu, a variant, or a target file; repeatable\n" \
  "      --set KEY=VALUE   any key of the recipe, such as context_window_size=2048; repeatable\n"
// clang-format on

// Takes a result of getopt_long that the command has no case for; its option string must start with ':'.
// Returns 0, or the exit status of a usage error.
int take_recipe_option(const Command *command, Job *job, int option, char **argv, RecipeRequest *request);

// The same for a command that reads no recipe.
int refuse_option(const Command *command, int option, char **argv);

// Both take the one argument that getopt_long left, and return the same.
int take_operand(const Command *command, int argc, char **argv, const char *what, const char **operand);
int take_recipe_input(const Command *command, int argc, char **argv, RecipeRequest *request);
