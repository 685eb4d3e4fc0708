#include "compiler/cli/cli.h"

#include "compiler/base/numbers.h"
#include "compiler/base/output.h"
#include "compiler/cli/calibrate_report.h"
#include "compiler/cli/report.h"
#include "compiler/compile.h"
#include "compiler/gates/processor.h"

#include <stdio.h>
#include <stdlib.h>

enum { OPTION_TEXT = OPTION_OWN, OPTION_MAX_TOKENS, OPTION_THREADS, OPTION_BITS, OPTION_JSON };
enum { WINDOW = 512, DEFAULT_TOKENS = 8192, MAX_TOKENS = 1 << 24, GRADIENT_WINDOWS = 4 };

typedef struct {
  RecipeRequest request;
  const char *text, *output;
  uint32_t max_tokens, threads;
  double bits; // 0 for no ranking
  bool json;
} Arguments;

typedef LIST(Span) Spans;

static int parse(Job *job, int argc, char **argv, Arguments *arguments) {
  static const struct option OPTIONS[] = {RECIPE_OPTIONS,
                                          {"output", required_argument, NULL, 'o'},
                                          {"text", required_argument, NULL, OPTION_TEXT},
                                          {"max-tokens", required_argument, NULL, OPTION_MAX_TOKENS},
                                          {"threads", required_argument, NULL, OPTION_THREADS},
                                          {"bits", required_argument, NULL, OPTION_BITS},
                                          {"json", no_argument, NULL, OPTION_JSON},
                                          {0}};
  const Command *command = &CALIBRATE_COMMAND;
  int option, status = 0;
  while (!status && (option = next_whole_option(argc, argv, ":o:", OPTIONS)) != -1) {
    switch (option) {
    case 'o': arguments->output = optarg; break;
    case OPTION_TEXT: arguments->text = optarg; break;
    case OPTION_MAX_TOKENS:
      status = take_count(command, "--max-tokens", optarg, MAX_TOKENS, &arguments->max_tokens);
      break;
    case OPTION_THREADS:
      status = take_count(command, "--threads", optarg, MAX_THREADS, &arguments->threads);
      break;
    case OPTION_BITS:
      status = take_number(command, "--bits", optarg, candidate_bits(0), candidate_bits(CANDIDATE_COUNT - 1),
                           &arguments->bits);
      break;
    case OPTION_JSON: arguments->json = true; break;
    default: status = take_recipe_option(command, job, option, argv, &arguments->request);
    }
  }
  if (!status) status = take_recipe_input(command, argc, argv, &arguments->request);
  if (status) return status;
  if (!arguments->text) return usage_error(command, "name a file of sample text with --text");
  return arguments->output ? 0 : usage_error(command, "name the file to write with -o");
}

static bool read_windows(Recipe *recipe, const Arguments *arguments, Spans *spans, Error *error) {
  Job *job = recipe->job;
  const char *text = job_read_text(job, arguments->text, error);
  TextAssets assets;
  TextProcessor processor;
  Tokens tokens = {0};
  if (!text || !text_assets_compile(recipe, &assets, error) ||
      !processor_from_assets(&assets, &processor, error) ||
      !processor_encode(&job->arena, &processor, text, &tokens, error))
    return false;
  Windows windows = processor_windows(&job->arena, &processor, tokens, smaller(WINDOW, recipe->context),
                                      arguments->max_tokens);
  for (size_t i = 0; i < windows.count; i++)
    PUSH(&job->arena, *spans, (Span){windows.items[i].items, (uint32_t)windows.items[i].count});
  if (tokens.count > arguments->max_tokens)
    job_note(job, arena_format(&job->arena, "%s has %zu tokens; reading a sample of them (--max-tokens %u)",
                               arguments->text, tokens.count, arguments->max_tokens));
  return spans->count || fail(error, "%s: calibration needs a window of at least 2 tokens", arguments->text);
}

// A backward pass costs three forward ones, and a few windows settle the order.
static bool rank(Job *job, const Interpreter *interpreter, const Importance *importance, Spans spans,
                 Ranking *ranking, Error *error) {
  Span sample[GRADIENT_WINDOWS];
  size_t count = smaller(spans.count, GRADIENT_WINDOWS);
  for (size_t i = 0; i < count; i++) sample[i] = spans.items[i * spans.count / count];
  const Curvature *curvatures = fisher_measure(job, interpreter, sample, count, error);
  return curvatures && sensitivity_rank(job, interpreter, importance, curvatures, ranking, error);
}

static bool measure(Recipe *recipe, const TensorSource *source, Spans spans, const Arguments *arguments,
                    Error *error) {
  Job *job = recipe->job;
  BackendOptions options = recipe_backend_options(recipe);
  options.threads = arguments->threads;
  Interpreter interpreter;
  Importance importance;
  if (!output_check(job, "the importance file", arguments->output, error) ||
      !interpreter_open(&job->arena, &options, source, WINDOW, &interpreter, error) ||
      !importance_measure(job, &interpreter, spans.items, spans.count, &importance, error) ||
      !importance_write(job, &importance, arguments->output, error))
    return false;
  fprintf(stderr, "wrote %s from %llu tokens; name it as `importance` in the recipe\n", arguments->output,
          (unsigned long long)importance.tokens);
  json_t *report = job_keep(job, json_pack("{sI}", "tokens", (json_int_t)importance.tokens));
  if (arguments->bits) {
    Ranking ranking;
    if (!rank(job, &interpreter, &importance, spans, &ranking, error)) return false;
    sensitivity_choose(&ranking, arguments->bits);
    describe_ranking(&job->arena, &ranking, report);
    if (!arguments->json) print_ranking(&job->arena, &ranking);
  }
  if (arguments->json) print_json(report);
  return true;
}

static bool calibrate(Recipe *recipe, const Arguments *arguments, Error *error) {
  Spans spans = {0};
  if (!read_windows(recipe, arguments, &spans, error)) return false;
  TensorSource *source = recipe_tensors(recipe, error);
  if (!source) return false;
  bool measured = measure(recipe, source, spans, arguments, error);
  source_close(source);
  return measured;
}

static int run(Job *job, int argc, char **argv) {
  Arguments arguments = {.max_tokens = DEFAULT_TOKENS, .threads = available_cores()};
  int status = parse(job, argc, argv, &arguments);
  if (status) return status;

  // The recipe may well name the file that is about to be written again.
  PUSH(&job->arena, arguments.request.assignments, "importance=null");
  Recipe recipe;
  Error error;
  bool done = recipe_open(job, &arguments.request, &recipe, &error) && calibrate(&recipe, &arguments, &error);
  recipe_close(&recipe);
  return done ? EXIT_SUCCESS : report_failure(&error);
}

const Command CALIBRATE_COMMAND = {
    .name = "calibrate",
    .summary = "Measures on a text which weights matter most, so that quantizing loses less.",
    .usage = "RECIPE|SOURCE --text FILE -o IMPORTANCE.safetensors [OPTIONS]",
    .options = "It runs on the CPU.\n\n"
               "      --text FILE       text like that which the model will see\n"
               "  -o, --output FILE     the importance file to write, for the recipe's `importance`\n"
               "      --bits B          also rank the tensors, and print recipe rules for B bits a weight "
               "(4.5 to 8.5)\n"
               "      --json            print one object instead of the rules\n"
               "      --max-tokens N    read at most this much, spread over the text (default: 8192)\n"
               "      --threads N       default: one for each core; the result does not depend on it\n"
               "      --weights SOURCE, --set KEY=VALUE\n"
               "                        override the recipe, as in `ingotc compile`\n",
    .run = run,
};
