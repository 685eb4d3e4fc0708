// `ingot decide`: one question from flags, a request on each line, or a temperature fitted to such lines.
#include "runtime/cli/cli.h"
#include "runtime/cli/fields.h"
#include "runtime/cli/input.h"
#include "runtime/cli/json_output.h"
#include "runtime/cli/model_flags.h"
#include "runtime/cli/packs.h"
#include "runtime/cli/questions.h"
#include "runtime/cli/render.h"

#include <string.h>

typedef struct {
  const char *criterion, *evidence;
  Texts options;
  bool score, lines, fit, json;
  Number temperature;
  ModelFlags model;
} DecideFlags;

// Dies unless the status is INGOT_OK. `line` is 0 for a question from flags.
static void check_line(size_t line, ingot_status status, const ingot_error *error) {
  if (status && line) die(EXIT_FAILURE, "line %zu: %s", line, error->message);
  check(status, error);
}

static json_t *answer(ingot_session *session, json_t *request, const DecideFlags *flags, size_t line) {
  json_t *response;
  ingot_error error;
  ingot_question defaults = {.temperature = flags->temperature.value};
  check_line(line, answer_questions(session, request, defaults, &response, &error), &error);
  return response;
}

// One question

static json_t *request_from_flags(const DecideFlags *flags) {
  json_t *question = json_pack("{ss}", "criterion", flags->criterion), *options = json_array();
  for (size_t i = 0; i < flags->options.count; i++)
    json_array_append_new(options, json_string(flags->options.items[i]));
  if (!question || json_array_size(options) < flags->options.count)
    die(EXIT_USAGE, "the criterion or an option is not valid UTF-8");
  if (flags->options.count) json_object_set(question, "options", options);
  if (flags->score) json_object_set_new(question, "type", json_string("score"));
  json_decref(options);

  json_t *request = json_pack("{ss s[o]}", "evidence", "", "questions", question);
  ingot_error error;
  check(check_questions(request, &error), &error);
  size_t size;
  char *input = read_input_before(flags->evidence, false, &size);
  if (json_string_setn(field(request, "evidence"), input, size) != 0)
    die(EXIT_FAILURE, "the evidence is not valid UTF-8");
  free(input);
  return request;
}

static void print_answer(const json_t *question, const json_t *result, bool is_score) {
  json_t *options = question_options(question);
  if (is_score)
    printf("%.3f\n", json_real_value(field(result, "answer")));
  else
    puts(plain_string(json_array_get(options, (size_t)json_integer_value(field(result, "index")))));
  for (size_t i = 0; i < json_array_size(options); i++)
    printf("%7.1f%%  %s\n", 100 * json_real_value(json_array_get(field(result, "probabilities"), i)),
           plain_string(json_array_get(options, i)));
  json_decref(options);
}

static void decide_one(ingot_session *session, json_t *request, const DecideFlags *flags) {
  json_t *response = answer(session, request, flags, 0);
  if (flags->json)
    print_json(json_incref(response));
  else
    print_answer(json_array_get(field(request, "questions"), 0),
                 json_array_get(field(response, "answers"), 0), flags->score);
  json_decref(response);
}

// Lines

// The next request on standard input, checked; NULL at the end. `line` counts blank lines too.
static json_t *read_request(size_t *line) {
  json_t *request = NULL;
  for (char *text; !request && (text = read_input_line()); free(text)) {
    ++*line;
    if (!text[strspn(text, " \t")]) continue;
    ingot_error error;
    check_line(*line, parse_object(text, strlen(text), &request, &error), &error);
    check_line(*line, check_questions(request, &error), &error);
  }
  return request;
}

static void decide_lines(ingot_session *session, const DecideFlags *flags) {
  size_t line = 0;
  for (json_t *request; (request = read_request(&line)); json_decref(request)) {
    print_json(answer(session, request, flags, line));
    flush_output();
  }
}

// Fitting

// A label is an option's index or its text, or a boolean that picks the second of two.
static size_t read_label(const json_t *question, size_t line) {
  json_t *options = question_options(question), *label = field(question, "label");
  size_t count = json_array_size(options), index = 0;
  if (json_is_integer(label))
    index = (size_t)json_integer_value(label);
  else if (json_is_boolean(label) && count == 2)
    index = json_is_true(label);
  else
    while (index < count && !json_equal(label, json_array_get(options, index))) index++;
  json_decref(options);
  if (index < count) return index;
  die(EXIT_FAILURE, "line %zu: each question needs a \"label\": the right option, or its index from 0", line);
}

// Reads every line first, so that a mistake in the last costs no time on the model. The result has a request
// for each line, and null for a blank one.
static json_t *read_labelled_requests(void) {
  json_t *requests = json_array();
  size_t line = 0;
  for (json_t *request; (request = read_request(&line)); json_array_append_new(requests, request)) {
    const json_t *questions = field(request, "questions");
    for (size_t i = 0; i < json_array_size(questions); i++) read_label(json_array_get(questions, i), line);
    while (json_array_size(requests) + 1 < line) json_array_append_new(requests, json_null());
  }
  if (!json_array_size(requests)) die(EXIT_FAILURE, "there are no labelled requests on standard input");
  return requests;
}

static ingot_labelled_row make_row(const json_t *question, const json_t *result, size_t line) {
  const json_t *given = field(result, "logits");
  size_t count = json_array_size(given);
  float *logits = resize(NULL, count, sizeof *logits);
  for (size_t i = 0; i < count; i++) logits[i] = (float)json_real_value(json_array_get(given, i));
  return (ingot_labelled_row){logits, count, read_label(question, line)};
}

static void print_calibration(const ingot_calibration *fit, size_t rows, bool json) {
  if (json)
    print_json(json_pack("{sf sI sf sf sf sf sf}", "temperature", fit->temperature, "rows", (json_int_t)rows,
                         "accuracy", fit->accuracy, "nll_before", fit->nll_before, "nll_after",
                         fit->nll_after, "ece_before", fit->ece_before, "ece_after", fit->ece_after));
  else
    printf("temperature  %.3f\nrows         %zu\naccuracy     %.3f\nNLL          %.3f -> %.3f\n"
           "ECE          %.3f -> %.3f\n",
           fit->temperature, rows, fit->accuracy, fit->nll_before, fit->nll_after, fit->ece_before,
           fit->ece_after);
}

static void fit_temperature(ingot_session *session, const json_t *requests, const DecideFlags *flags) {
  ingot_labelled_row *rows = NULL;
  size_t count = 0;
  for (size_t line = 1; line <= json_array_size(requests); line++) {
    json_t *request = json_array_get(requests, line - 1), *questions = field(request, "questions");
    if (!questions) continue;
    json_t *response = answer(session, request, flags, line);
    rows = resize(rows, count + json_array_size(questions), sizeof *rows);
    for (size_t i = 0; i < json_array_size(questions); i++)
      rows[count++] =
          make_row(json_array_get(questions, i), json_array_get(field(response, "answers"), i), line);
    json_decref(response);
  }
  ingot_calibration fit = {sizeof fit};
  ingot_error error;
  check(ingot_calibrate(rows, count, &fit, &error), &error);
  print_calibration(&fit, count, flags->json);
  for (size_t i = 0; i < count; i++) free((void *)rows[i].logits);
  free(rows);
}

static void check_flags(const DecideFlags *flags) {
  if ((flags->criterion != NULL) + flags->lines + flags->fit != 1)
    die(EXIT_USAGE, "decide needs one of --criterion, --lines and --fit");
  if (!flags->criterion && (flags->evidence || flags->options.count || flags->score))
    die(EXIT_USAGE, "--evidence, --option and --score go with --criterion");
  if (flags->temperature.is_set && flags->fit) die(EXIT_USAGE, "--fit finds the temperature, and takes none");
  if (flags->temperature.is_set && flags->temperature.value <= 0)
    die(EXIT_USAGE, "--temperature must be above 0");
}

int command_decide(int argc, char **argv) {
  DecideFlags flags = {0};
  const Option options[] = {
      {"criterion", OPTION_TEXT, &flags.criterion, "TEXT", "the question; with no options, yes or no", 'c'},
      {"evidence", OPTION_TEXT, &flags.evidence, "TEXT", "what to judge, after any text piped in", 'e'},
      {"option", OPTION_TEXTS, &flags.options, "TEXT", "a possible answer; repeat it", 'o'},
      {"score", OPTION_FLAG, &flags.score, NULL, "the options are levels in rising order: give their mean"},
      {"temperature", OPTION_NUMBER, &flags.temperature, "T", "calibrate the probabilities; from --fit"},
      {"lines", OPTION_FLAG, &flags.lines, NULL, "answer a JSON request on each line of standard input"},
      {"fit", OPTION_FLAG, &flags.fit, NULL, "fit the temperature to such lines, with labels"},
      {"json", OPTION_FLAG, &flags.json, NULL, "print one object"},
      MODEL_OPTIONS(flags.model),
      {NULL},
  };
  const char *path = parse_with_operand(argc, argv, "a pack", options);
  check_flags(&flags);
  ingot_pack *pack = open_pack(path, flags.model.verbose);
  require_template(pack);
  json_t *input = flags.criterion ? request_from_flags(&flags) : flags.fit ? read_labelled_requests() : NULL;

  ingot_session *session = open_session(pack, &flags.model);
  if (flags.criterion) decide_one(session, input, &flags);
  if (flags.lines) decide_lines(session, &flags);
  if (flags.fit) fit_temperature(session, input, &flags);
  close_session(session);
  ingot_pack_close(pack);
  json_decref(input);
  free((void *)flags.options.items);
  return EXIT_SUCCESS;
}
