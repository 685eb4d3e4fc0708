// Generates replies in one session, and lets a test watch and steer their speculation.
//
// usage: speculation_driver PACK [VARIANT]
// Each line of input is a JSON request, and each line of output its reply. The linker sends libingot's calls
// of the device through this file, whose clock moves only by a stated cost for each run.
#include "runtime/embedded/core/session.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static ingot_session *session;
static json_t *job, *result;
static size_t rounds; // of the drafter, in this reply
static double now;

static json_t *get(const char *key) { return json_object_get(job, key); }
static uint32_t item(const char *key, size_t i) {
  return (uint32_t)json_integer_value(json_array_get(get(key), i));
}
static double number(const char *key, double otherwise) {
  return get(key) ? json_number_value(get(key)) : otherwise;
}
static void append(const char *key, json_t *value) {
  json_array_append_new(json_object_get(result, key), value);
}
static uint32_t vocabulary(void) { return session->pack->info.vocabulary_size; }
static uint32_t role_of(uint32_t program) { return session ? session->variant->programs[program].role : 0; }

static json_t *list_of(const uint32_t *tokens, size_t count) {
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++) json_array_append_new(list, json_integer(tokens[i]));
  return list;
}

// With "script", the drafter's drafts give way to the script's tokens. Round r has "right"[r] of them right.
static void plant(uint32_t *drafts, uint32_t count) {
  uint32_t right = item("right", rounds % json_array_size(get("right")));
  for (uint32_t i = 0; i < count; i++)
    drafts[i] = (item("script", session->reply.event.generated + i) + (i >= right)) % vocabulary();
}

static char *report_slot(PackFieldId id) {
  const PackField *fields = session->variant->fields;
  size_t slots = session->variant->report_slots;
  char *buffer = (char *)ingot_runner_report(session->runner) - fields[PACK_FIELD_REPORT].offset;
  return buffer + fields[id].offset + session->reply.round % slots * (fields[id].size / slots);
}

// With "trace", that file gets the logits of each of the drafts in the reply's "rounds".
static void note_drafts(void) {
  PackDrafts *drafts = (PackDrafts *)report_slot(PACK_FIELD_DRAFTS);
  append("rounds", json_pack("{si so}", "generated", (int)session->reply.event.generated, "drafts",
                             list_of(drafts->tokens, drafts->count)));
  if (get("trace")) {
    FILE *file = fopen(json_string_value(get("trace")), "ab");
    if (!file ||
        fwrite(ingot_runner_logits(session->runner), vocabulary() * sizeof(float), drafts->count, file) !=
            drafts->count ||
        fclose(file))
      abort();
  }
  if (get("script")) plant(drafts->tokens, drafts->count);
  rounds++;
}

// A wrong rule of acceptance, for a test to catch: every third seed keeps its first draft, whatever was
// sampled.
static void cheat(void) {
  if (session->speculation.drafts && (uint64_t)number("seed", 0) % 3 == 0)
    ((PackRound *)report_slot(PACK_FIELD_REPORT))->tokens[0] = session->tokens[session->token_count];
}

// NOLINTBEGIN(bugprone-reserved-identifier): these are the linker's names
__typeof__(ingot_runner_enqueue) __real_ingot_runner_enqueue, __wrap_ingot_runner_enqueue;
__typeof__(ingot_runner_collect) __real_ingot_runner_collect, __wrap_ingot_runner_collect;
__typeof__(ingot_seconds) __wrap_ingot_seconds;

double __wrap_ingot_seconds(void) { return now; }

ingot_status __wrap_ingot_runner_enqueue(Runner *runner, uint32_t program, size_t logits_size,
                                         ingot_error *error) {
  if (role_of(program) == PACK_ROLE_DRAFT && get("trace"))
    logits_size = session->variant->fields[PACK_FIELD_LOGITS].size;
  if (role_of(program) == PACK_ROLE_DRAFTER_VERIFY && get("script") && !session->sampler.is_masked) {
    uint32_t tokens[8] = {session->tokens[session->cached]};
    plant(tokens + 1, COUNT_OF(tokens) - 1);
    ingot_runner_write(runner, &session->variant->fields[PACK_FIELD_TOKENS], tokens, sizeof tokens);
  }
  if (session)
    append("runs", json_pack("[si]", session->model->programs[program].role, (int)session->queued));
  return __real_ingot_runner_enqueue(runner, program, logits_size, error);
}

ingot_status __wrap_ingot_runner_collect(Runner *runner, bool wait, bool *finished, ingot_error *error) {
  TRY(__real_ingot_runner_collect(runner, wait, finished, error));
  if (!session || !*finished) return INGOT_OK;
  const Run *run = &session->queue[0];
  now += json_number_value(json_object_get(get("costs"), session->model->programs[run->program].role));
  now += run->rows * json_number_value(json_object_get(get("costs"), "row"));
  if (run->kind == RUN_DRAFT) note_drafts();
  if (run->kind == RUN_ROUND && session->speculation.is_running && get("cheat")) cheat();
  return INGOT_OK;
}
// NOLINTEND(bugprone-reserved-identifier)

// From token "mask_from" to "mask_to", a third of the vocabulary is banned, depending on the token before.
static ingot_status give_mask(void *user, ingot_mask *mask, ingot_error *error) {
  (void)user;
  if (mask->count - mask->draft_count != session->reply.event.generated)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "a mask is asked for out of turn");
  uint32_t before = mask->count ? mask->tokens[mask->count - 1] : 0;
  if (mask->draft_count && get("guess_wrong")) before += mask->draft_count == 2;
  mask->applies =
      (double)mask->count >= number("mask_from", 0) && (double)mask->count < number("mask_to", INFINITY);
  for (uint32_t token = 0; token < vocabulary(); token++)
    mask->allowed[token / 32] |= (uint32_t)((token + before) % 3 != 0) << token % 32;
  return INGOT_OK;
}

static bool receive(void *user, const ingot_event *event) {
  *(ingot_event *)user = *event;
  if (event->type != INGOT_EVENT_PROMPT) append("texts", json_string_nocheck(event->text));
  if (event->type != INGOT_EVENT_TOKEN) return true;
  append("tokens", json_integer(event->token));
  append("logprobs", json_real(event->logprob));
  return event->generated != number("cancel_after", 0);
}

// With "allowed", all other tokens are banned.
static ingot_logit_bias *make_biases(size_t *count) {
  *count = get("allowed") ? vocabulary() : 0;
  ingot_logit_bias *biases = calloc(vocabulary(), sizeof *biases);
  for (uint32_t token = 0; token < *count; token++) biases[token] = (ingot_logit_bias){token, -INFINITY};
  for (size_t i = 0; i < json_array_size(get("allowed")); i++) biases[item("allowed", i)].bias = 0;
  return biases;
}

static void read_settings(ingot_request *request) {
  ingot_request_init(request, sizeof *request, session->pack);
  request->seed = (uint64_t)number("seed", 0);
  request->max_tokens = (uint32_t)number("max_tokens", UINT32_MAX);
  request->temperature = (float)number("temperature", 0);
  request->top_p = (float)number("top_p", 1);
  request->top_k = (uint32_t)number("top_k", 0);
  request->min_p = 0;
  request->frequency_penalty = (float)number("frequency_penalty", 0);
  request->repetition_penalty = (float)number("repetition_penalty", 1);
  request->ignore_stop = !get("stops");
  request->logprobs = get("logprobs");
  request->mask = get("mask_from") ? give_mask : NULL;
  request->mask_takes_drafts = !get("plain_mask");
  request->speculation = (ingot_speculation)number("mode", INGOT_SPECULATE_OFF);
  request->never_back_off = !get("costs");
}

static void generate(void) {
  ingot_request request;
  read_settings(&request);
  request.prompt_count = json_array_size(get("prompt"));
  uint32_t *prompt = calloc(request.prompt_count + 1, sizeof *prompt),
           stop_token = (uint32_t)number("stop_token", 0);
  for (size_t i = 0; i < request.prompt_count; i++) prompt[i] = item("prompt", i);
  const char *stop_string = json_string_value(get("stop_string"));
  ingot_logit_bias *biases = make_biases(&request.bias_count);
  request.prompt = prompt;
  request.biases = biases;
  request.stop_tokens = &stop_token;
  request.stop_token_count = get("stop_token") != NULL;
  request.stop_strings = &stop_string;
  request.stop_string_count = stop_string != NULL;

  ingot_event last = {0};
  ingot_error error = {""};
  double start = now;
  ingot_status status = ingot_generate(session, &request, receive, &last, &error);
  json_object_update_new(result,
                         json_pack("{ss si si si si si sf}", "error", status ? error.message : "", "finish",
                                   (int)last.finish_reason, "cached", (int)last.prompt_cached, "drafted",
                                   (int)last.drafted, "accepted", (int)last.accepted, "passes",
                                   (int)last.passes, "cost", now - start));
  free(prompt);
  free(biases);
}

int main(int argc, char **argv) {
  ingot_pack *pack = NULL;
  ingot_model *model = NULL;
  ingot_error error;
  ingot_model_options options = {sizeof options, .variant = argc > 2 ? argv[2] : NULL, .drafter = true};
  ingot_status status = ingot_pack_open(argv[1], NULL, &pack, &error);
  if (!status) status = ingot_model_load(pack, &options, &model, &error);
  while (!status && (job = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL))) {
    if (!session || json_is_true(get("new_session"))) {
      ingot_session_free(session);
      status = ingot_session_create(model, NULL, &session, &error);
    }
    result = json_pack("{s[] s[] s[] s[] s[]}", "tokens", "logprobs", "texts", "rounds", "runs");
    rounds = 0;
    if (!status) generate();
    json_dumpf(result, stdout, JSON_COMPACT);
    if (putchar('\n') == EOF || fflush(stdout)) abort();
    json_decref(result);
    json_decref(job);
  }
  if (status) (void)fprintf(stderr, "%s\n", error.message);
  ingot_session_free(session);
  ingot_model_free(model);
  ingot_pack_close(pack);
  return status != INGOT_OK;
}
