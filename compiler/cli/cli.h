// What ingotc's commands share. A command is a file that defines a Command, listed in main.c.
#pragma once

#include "compiler/recipe/recipe.h"
#include "runtime/common/options.h"
#include "runtime/common/program.h"

extern const Command INIT_COMMAND, COMPILE_COMMAND, TUNE_COMMAND;
extern const Command CALIBRATE_COMMAND, DEQUANTIZE_COMMAND, PUBLISH_COMMAND, VERIFY_COMMAND, EVAL_COMMAND;

// The job of the running command.
Job *command_job(void);

// Draws progress and notes on stderr.
Reporter terminal_reporter(void);

// Prints the error, and returns the exit status.
int report_failure(const Error *error);

#define RECIPE_OPERAND "a recipe or a checkpoint"

// Both add to a RecipeRequest.
void take_target(void *request, const char *text);
void take_assignment(void *request, const char *text);

// A command that has no use for a target still takes one, so that it can be given the flags of a compile.
// clang-format off
#define RECIPE_OPTIONS(request, target_help) \
  {"weights", OPTION_TEXT, &(request).weights, "SOURCE", "the checkpoint, in place of the recipe's"}, \
  {"quantization", OPTION_TEXT, &(request).quantization, "Q", \
   "q4, nl4, q4f16_1, q6, q8, q0f16, ...; by default a calibrated mix, or a quantized source's own"}, \
  {"effort", OPTION_TEXT, &(request).effort, "E", "fast, normal or thorough: how much work goes into rounding"}, \
  {"cache", OPTION_TEXT, &(request).cache_folder, "DIR", "keep what calibration finds there, and use it again"}, \
  {"target", OPTION_CALL, &(request), "T", target_help, .take = take_target}, \
  {"set", OPTION_CALL, &(request), "KEY=VALUE", \
   "any key of the recipe, such as context_window_size=2048; repeatable", .take = take_assignment}, \
  {"follow-links", OPTION_FLAG, &(request).follows_links, NULL, "let a checkpoint's links lead out of its folder"}

#define TARGET_HELP "vulkan (the default), webgpu, a variant, or a target file; repeatable"

#define THREADS_OPTION(threads) \
  {"threads", OPTION_INTEGER, &(threads), "N", "by default one for each core; the result does not depend on it", \
   .least = 1, .most = 1024}

#define DEVICE_OPTION(device) {"device", OPTION_TEXT, &(device), "D", "an index or part of a name from `ingot devices`"}
// clang-format on
