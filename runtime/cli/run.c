#include "runtime/cli/input.h"
#include "runtime/cli/interrupt.h"
#include "runtime/cli/json_output.h"
#include "runtime/cli/model_flags.h"
#include "runtime/cli/npy.h"
#include "runtime/cli/overwrite.h"
#include "runtime/cli/packs.h"
#include "runtime/cli/run_request.h"
#include "runtime/cli/sampling_flags.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

typedef struct {
  Stream stream;
  NpyFile logits;
  json_t *tokens;
  double loaded_at;
} Output;

static const char *read_flags(int argc, char **argv, RunFlags *flags) {
  const Option options[] = {
      {"prompt", OPTION_TEXT, &flags->prompt, "TEXT", "the prompt, which follows any text piped in", 'p'},
      {"system", OPTION_TEXT, &flags->system, "TEXT", "a system message"},
      {"stdin", OPTION_FLAG, &flags->reads_stdin, NULL,
       "with -p, read standard input even if it is a terminal"},
      {"raw", OPTION_FLAG, &flags->raw, NULL, "continue the text, with no chat template"},
      {"tokens", OPTION_TEXT, &flags->tokens, "1,2,3",
       "the exact prompt ids; - reads them from standard input"},
      THINKING_OPTIONS(flags->thinking),
      {"json-schema", OPTION_TEXT, &flags->schema, "FILE|JSON",
       "answer with JSON that is valid under this schema"},
      {"choice", OPTION_TEXTS, &flags->choices, "TEXT", "answer with one of these texts; repeat it for each"},
      SAMPLING_OPTIONS(flags->sampling),
      {"logit-bias", OPTION_TEXTS, &flags->biases, "ID=X,...", "add X to a token's logit; -inf bans it"},
      {"stop", OPTION_TEXTS, &flags->stops, "TEXT", "end the reply before this text; may be repeated"},
      {"ignore-stop", OPTION_FLAG, &flags->ignore_stop, NULL,
       "go on past the pack's stop tokens and strings"},
      SPECULATE_OPTION(flags->model),
      {"logits", OPTION_TEXT, &flags->logits, "F.npy", "save each generated token's logits"},
      {"json", OPTION_FLAG, &flags->json, NULL, "print one JSON object at the end"},
      MODEL_OPTIONS(flags->model),
      {NULL},
  };
  const char *path = parse_with_operand(argc, argv, "a pack", options);
  if (flags->tokens && flags->prompt) die(EXIT_USAGE, "give --prompt or --tokens, not both");
  flags->raw |= flags->tokens != NULL;
  if (flags->raw && flags->system)
    die(EXIT_USAGE, "--system needs the chat template, which --raw and --tokens skip");
  if (flags->raw &&
      (flags->thinking.think || flags->thinking.no_think || flags->thinking.think_budget.is_set))
    die(EXIT_USAGE, "thinking needs the chat template, which --raw and --tokens skip");
  if (flags->schema && flags->choices.count) die(EXIT_USAGE, "give --json-schema or --choice, not both");
  if (!flags->prompt && !flags->tokens && isatty(STDIN_FILENO))
    die(EXIT_USAGE, "give a prompt with -p TEXT or on standard input");
  refuse_to_overwrite(flags->logits, path, schema_path(flags->schema));
  return path;
}

static bool take_bias(const char **text, ingot_logit_bias *bias) {
  uint64_t token;
  if (!take_count(text, UINT32_MAX, &token) || *(*text)++ != '=') return false;
  char *end;
  *bias = (ingot_logit_bias){(uint32_t)token, strtof(*text, &end)};
  bool is_valid = end != *text && (*end == ',' || !*end);
  *text = end + (*end == ',');
  return is_valid;
}

static ingot_logit_bias *parse_biases(Texts lists, size_t *count) {
  ingot_logit_bias *biases = NULL;
  *count = 0;
  for (size_t i = 0; i < lists.count; i++) {
    for (const char *text = lists.items[i]; *text; ++*count) {
      biases = resize(biases, *count + 1, sizeof *biases);
      if (!take_bias(&text, &biases[*count]))
        die(EXIT_USAGE, "--logit-bias takes pairs such as 42=1.5,7=-inf, not '%s'", lists.items[i]);
    }
  }
  return biases;
}

static bool receive(void *user, const ingot_reply_event *event) {
  Output *output = user;
  stream_show(&output->stream, event);
  if (event->type != INGOT_REPLY_TOKEN) return true;
  json_array_append_new(output->tokens, json_integer(event->source->token));
  if (event->source->logits) npy_append(&output->logits, event->source->logits, 1);
  return true;
}

static json_t *describe_timings(const Output *output, const ingot_reply_info *reply, double start) {
  const Stream *stream = &output->stream;
  double prefill = stream->first_token_at - output->loaded_at;
  return json_pack("{sf sf sf sf sf}", "load_seconds", output->loaded_at - start, "prefill_seconds", prefill,
                   "decode_seconds", stream->last_token_at - stream->first_token_at,
                   "prefill_tokens_per_second", rate(stream->prompt_done, prefill),
                   "decode_tokens_per_second", stream_tokens_per_second(stream, reply));
}

static void print_result(const Output *output, const ingot_reply_info *reply, const ingot_model_info *model,
                         double start) {
  static const char *const REASONS[] = {
      [INGOT_FINISH_STOP] = "stop", [INGOT_FINISH_LENGTH] = "length", [INGOT_FINISH_CANCELLED] = "cancelled"};
  print_json(json_pack("{ss% ss% so sO ss ss ss so so}", "text", reply->content, reply->content_size,
                       "reasoning", reply->reasoning, reply->reasoning_size, "prompt_tokens",
                       tokens_as_json(reply->prompt, reply->prompt_count), "tokens", output->tokens,
                       "finish_reason", REASONS[reply->finish_reason], "variant", model->variant->name,
                       "device", model->device->name, "timings", describe_timings(output, reply, start),
                       "speculation", speculation_as_json(reply->drafted, reply->accepted, reply->passes)));
}

static void end_stream(const Output *output, const ingot_reply_info *reply, const ingot_request *request,
                       bool verbose) {
  if (reply->content_size == 0 || reply->content[reply->content_size - 1] != '\n') putchar('\n');
  flush_output();
  if (verbose)
    (void)fprintf(stderr, "ingot: read %u tokens in %.0f ms, then made %u at %.1f tok/s with seed %llu\n",
                  output->stream.prompt_done, 1e3 * (output->stream.first_token_at - output->loaded_at),
                  reply->generated, stream_tokens_per_second(&output->stream, reply),
                  (unsigned long long)request->seed);
  if (verbose && reply->drafted)
    (void)fprintf(stderr, "ingot: accepted %u of %u drafts, in %u passes\n", reply->accepted, reply->drafted,
                  reply->passes);
}

// These judge a reply that ran out of tokens, which is whole only if it could not have gone on.
static bool is_whole_choice(const ingot_reply_info *reply, Texts choices) {
  bool is_one = false;
  for (size_t i = 0; i < choices.count; i++) {
    if (strncmp(choices.items[i], reply->content, reply->content_size) != 0) continue;
    if (choices.items[i][reply->content_size]) return false;
    is_one = true;
  }
  return is_one;
}

static bool is_whole_json(const ingot_reply_info *reply) {
  size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL;
  json_t *value = json_loadb(reply->content, reply->content_size, flags, NULL);
  bool is_whole = value && !json_is_number(value);
  json_decref(value);
  return is_whole;
}

// Free text is of use as far as it goes, but the start of some JSON or of a choice is not.
static bool judge_ending(const ingot_reply_info *reply, const ingot_request *request, const RunFlags *flags) {
  if (reply->finish_reason != INGOT_FINISH_LENGTH) return true;
  bool is_full = filled_context(reply, request);
  if (!flags->schema && !flags->choices.count) {
    if (is_full && !flags->json) print_notice("the reply ended because the context is full");
    return true;
  }
  if (flags->schema ? is_whole_json(reply) : is_whole_choice(reply, flags->choices)) return true;
  (void)fprintf(stderr, "ingot: the %s is incomplete: it was cut short by %s\n",
                flags->schema ? "JSON" : "choice", is_full ? "the end of the context" : "--max-tokens");
  return false;
}

static bool generate(const ingot_pack *pack, ingot_reply *reply, const ingot_request *request,
                     const RunFlags *flags) {
  double start = seconds_now();
  ingot_session *session = open_session(pack, &flags->model);
  Output output = {.stream.is_silent = flags->json, .tokens = json_array(), .loaded_at = seconds_now()};
  if (flags->logits)
    output.logits = (NpyFile){flags->logits, .columns = ingot_pack_describe(pack)->vocabulary_size};
  ingot_error error;
  ingot_status status = ingot_reply_start(reply, session, 0, &error);
  cancel_on_interrupt(session);
  if (status == INGOT_OK) status = ingot_reply_wait(reply, receive, &output, &error);
  cancel_on_interrupt(NULL);
  const ingot_reply_info *info = ingot_reply_describe(reply);
  bool is_invalid = status == INGOT_ERROR_REPLY; // it is shown all the same
  if (is_invalid) status = INGOT_OK;
  stream_end_reasoning(&output.stream);
  if (info->generated == 0) output.stream.first_token_at = output.stream.last_token_at = seconds_now();
  if (flags->logits && (status == INGOT_OK || output.logits.rows)) npy_close(&output.logits);
  if (status != INGOT_OK && !flags->json && info->content_size) putchar('\n');
  check(status, &error);

  if (flags->json)
    print_result(&output, info, describe_model(session), start);
  else
    end_stream(&output, info, request, flags->model.verbose);
  flush_output();
  json_decref(output.tokens);
  // The signal stops a calling script too. It comes first, because closing waits for the queued work.
  bool was_interrupted = info->finish_reason == INGOT_FINISH_CANCELLED;
  if (was_interrupted) (void)raise(SIGINT);
  close_session(session);
  if (is_invalid) (void)fprintf(stderr, "ingot: %s\n", error.message);
  return !was_interrupted && !is_invalid && judge_ending(info, request, flags);
}

int command_run(int argc, char **argv) {
  RunFlags flags = {.model.speculate = "auto"};
  const char *path = read_flags(argc, argv, &flags);
  ingot_pack *pack = open_pack(path, flags.model.verbose);
  ingot_request request = make_request(pack, &flags.sampling);
  ingot_logit_bias *biases = parse_biases(flags.biases, &request.bias_count);
  uint32_t *prompt = flags.tokens ? parse_tokens(flags.tokens, &request.prompt_count) : NULL;
  request.speculation = chosen_speculation(pack, &flags.model);
  request.biases = biases;
  request.prompt = prompt;
  request.stop_strings = flags.stops.items;
  request.stop_string_count = flags.stops.count;
  request.ignore_stop = flags.ignore_stop;
  request.logits = flags.logits != NULL;
  ingot_reply *reply = create_run_reply(pack, &request, &flags);

  bool finished = generate(pack, reply, &request, &flags);
  ingot_reply_free(reply);
  free(prompt);
  free(biases);
  free((void *)flags.stops.items);
  free((void *)flags.biases.items);
  free((void *)flags.choices.items);
  ingot_pack_close(pack);
  return finished ? EXIT_SUCCESS : EXIT_FAILURE;
}
