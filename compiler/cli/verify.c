#include "compiler/cli/cli.h"

#include "compiler/base/path.h"
#include "compiler/cli/report.h"
#include "compiler/compile.h"
#include "compiler/gates/verify.h"
#include "compiler/release/results.h"

#include <stdio.h>
#include <stdlib.h>

enum {
  OPTION_RECIPE = OPTION_OWN,
  OPTION_SIMULATE,
  OPTION_TEXT,
  OPTION_REFERENCE,
  OPTION_SAVE_REFERENCE,
  OPTION_DEVICE,
  OPTION_VARIANT,
  OPTION_THREADS,
  OPTION_JSON
};

typedef struct {
  VerifyOptions options;
  const char *recipe;
  bool simulate, json;
} Arguments;

static int check_for_simulation(const Arguments *arguments) {
  const VerifyOptions *options = &arguments->options;
  if (arguments->recipe || path_ends_with(options->request.input, ".ingot"))
    return usage_error(&VERIFY_COMMAND, "--simulate takes a recipe or a checkpoint in place of the pack");
  if (options->choice.device || options->choice.variant)
    return usage_error(&VERIFY_COMMAND,
                       "--simulate uses no device, so it takes neither --device nor --variant");
  return 0;
}

// The argument is the pack, and the source comes from the options.
static int check_for_pack(Arguments *arguments) {
  VerifyOptions *options = &arguments->options;
  RecipeRequest *request = &options->request;
  options->pack = request->input;
  request->input = arguments->recipe ? arguments->recipe : request->weights;
  if (!arguments->recipe) request->weights = NULL;
  if (path_is_yaml(options->pack) || path_is_folder(options->pack) || checkpoint_is_remote(options->pack))
    return usage_error(&VERIFY_COMMAND, "%s is not a pack; --simulate judges a recipe or a checkpoint",
                       options->pack);
  if (request->quantization || request->targets.count)
    return usage_error(&VERIFY_COMMAND,
                       "--quantization and --target cannot change a pack; they need --simulate");
  if (request->input || options->saved_reference) return 0;
  return usage_error(&VERIFY_COMMAND,
                     "name what to compare the pack with: --weights, --recipe or --reference");
}

static int parse(Job *job, int argc, char **argv, Arguments *arguments) {
  static const struct option OPTIONS[] = {RECIPE_OPTIONS,
                                          {"recipe", required_argument, NULL, OPTION_RECIPE},
                                          {"simulate", no_argument, NULL, OPTION_SIMULATE},
                                          {"text", required_argument, NULL, OPTION_TEXT},
                                          {"reference", required_argument, NULL, OPTION_REFERENCE},
                                          {"save-reference", required_argument, NULL, OPTION_SAVE_REFERENCE},
                                          {"device", required_argument, NULL, OPTION_DEVICE},
                                          {"variant", required_argument, NULL, OPTION_VARIANT},
                                          {"threads", required_argument, NULL, OPTION_THREADS},
                                          {"json", no_argument, NULL, OPTION_JSON},
                                          {0}};
  const Command *command = &VERIFY_COMMAND;
  VerifyOptions *options = &arguments->options;
  int option, status = 0;
  while (!status && (option = next_whole_option(argc, argv, ":", OPTIONS)) != -1) {
    switch (option) {
    case OPTION_RECIPE: arguments->recipe = optarg; break;
    case OPTION_SIMULATE: arguments->simulate = true; break;
    case OPTION_TEXT: options->text = optarg; break;
    case OPTION_REFERENCE: options->saved_reference = optarg; break;
    case OPTION_SAVE_REFERENCE: options->save_reference = optarg; break;
    case OPTION_DEVICE: options->choice.device = optarg; break;
    case OPTION_VARIANT: options->choice.variant = optarg; break;
    case OPTION_THREADS:
      status = take_count(command, "--threads", optarg, MAX_THREADS, &options->threads);
      break;
    case OPTION_JSON: arguments->json = true; break;
    default: status = take_recipe_option(command, job, option, argv, &options->request);
    }
  }
  const char *operand = arguments->simulate ? "a recipe or a checkpoint" : "a pack";
  if (!status) status = take_operand(command, argc, argv, operand, &options->request.input);
  if (status) return status;
  if (options->saved_reference && options->save_reference)
    return usage_error(command, "give --reference or --save-reference, not both");
  return arguments->simulate ? check_for_simulation(arguments) : check_for_pack(arguments);
}

static void print_table(json_t *report) {
  const char *name;
  json_t *gate;
  printf("%-15s %-6s %9s %7s\n", "gate", "result", "value", "limit");
  json_object_foreach (json_object_get(report, "gates"), name, gate) {
    printf("%-15s %-6s ", name, has_passed(gate) ? "pass" : "FAIL");
    if (json_object_get(gate, "value"))
      printf("%9.4g %7.4g", number_at(gate, "value"), number_at(gate, "limit"));
    else
      printf("%17s", "");
    printf("  %s\n", text_at(gate, "detail"));
  }
  printf("\n%s: %s, ", has_passed(report) ? "PASS" : "FAIL", text_at(report, "quantization"));
  if (json_is_true(json_object_get(report, "simulated")))
    puts("simulated on the CPU");
  else
    printf("variant %s on %s\n", text_at(report, "variant"), text_at(report, "device"));
}

static int run(Job *job, int argc, char **argv) {
  Arguments arguments = {.options.threads = available_cores()};
  int status = parse(job, argc, argv, &arguments);
  if (status) return status;

  json_t *report = job_keep(job, json_object());
  Error error;
  if (!verify(job, &arguments.options, report, &error)) return report_failure(&error);
  if (arguments.options.pack) results_record(job, arguments.options.pack, "verify", report);
  (arguments.json ? print_json : print_table)(report);
  return has_passed(report) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const Command VERIFY_COMMAND = {
    .name = "verify",
    .summary = "Checks that a pack answers as its source weights do.",
    .usage = "PACK --weights SOURCE [OPTIONS]\n       ingotc verify RECIPE|SOURCE --simulate [OPTIONS]",
    .options =
        "The source runs on the CPU in f32. Prompts and thresholds come from the recipe's `verify`, which\n"
        "the pack carries. The exit status is 1 if a gate fails.\n\n"
        "      --weights SOURCE       the checkpoint that the pack was made from\n"
        "      --recipe RECIPE        a recipe that names the source; its `verify` overrides the pack's\n"
        "      --set KEY=VALUE        a key of the recipe, such as verify.max_kl=0.2; repeatable\n"
        "      --text FILE            the text for KL divergence, top-1 agreement and perplexity\n"
        "      --save-reference FILE  keep the source's answers\n"
        "      --reference FILE       use kept answers; the source is then optional\n"
        "      --simulate             judge a recipe's weights on the CPU, with no pack and no GPU\n"
        "      --quantization Q       with --simulate, in place of the recipe's\n"
        "      --device D             an index or part of a name from `ingot devices`\n"
        "      --variant V            the variant to run\n"
        "      --threads N            default: one for each core; the result does not depend on it\n"
        "      --json                 print one object instead of a table\n",
    .run = run,
};
