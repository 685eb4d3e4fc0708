#include "runtime/cli/doctor/trial.h"

#include "runtime/cli/doctor/isolate.h"
#include "runtime/cli/model_flags.h"
#include "runtime/embedded/core/base.h"

#include <math.h>
#include <string.h>

static uint32_t at_most(uint32_t value, uint32_t most) { return value < most ? value : most; }

// Real text gives the activations of real use. A pack without a tokenizer gets arbitrary ids.
static uint32_t *make_tokens(const ingot_pack *pack, size_t count) {
  static const char TEXT[] =
      "The lighthouse keeper climbed the 112 steps each evening, trimmed the wick, and wrote "
      "the weather in a book. Ships passed far out, and none of them knew his name. ";
  uint32_t *text = NULL, *tokens = resize(NULL, count, sizeof *tokens);
  size_t text_count = 0;
  if (ingot_tokenize(pack, TEXT, strlen(TEXT), NULL, 0, &text, &text_count, NULL)) text_count = 0;
  for (size_t i = 0; i < count; i++)
    tokens[i] =
        text_count ? text[i % text_count] : (uint32_t)(i * 7919 % ingot_pack_describe(pack)->vocabulary_size);
  ingot_tokens_free(pack, text);
  return tokens;
}

// The lengths reach different prefill programs.
Exercise plan_exercise(const ingot_pack *pack, const char *path, const ModelFlags *flags, uint32_t longest) {
  const ingot_pack_info *info = ingot_pack_describe(pack);
  if (flags->context.is_set && (flags->context.value == 0 || flags->context.value > info->max_context))
    die(EXIT_USAGE, "--context must be from 1 to the pack's %u", info->max_context);
  uint32_t context = flags->context.is_set ? (uint32_t)flags->context.value : info->context;
  uint32_t steps = at_most(TRIAL_STEPS, context), room = context - steps + 1;
  return (Exercise){path,
                    context,
                    info->vocabulary_size,
                    flags->verbose,
                    make_tokens(pack, longest + steps),
                    {at_most(6, room), at_most(24, room), at_most(longest, room)},
                    steps};
}

Trial *trial_create(const Exercise *exercise, uint32_t device, const char *variant) {
  Trial *trial =
      shared_memory(sizeof *trial + sizeof(float) * TRIAL_PROMPTS * TRIAL_STEPS * exercise->vocabulary_size);
  *trial = (Trial){exercise, variant, device};
  return trial;
}

// A load is one call, so only its log shows how far it has come.
static void follow_log(void *user, ingot_log_level level, const char *message) {
  (void)level;
  Trial *trial = user;
  if (trial->exercise->verbose) (void)fprintf(stderr, "ingot: %s\n", message);
  if (strstr(message, "created ") == message) trial->stage = STAGE_SELF_TEST;
  if (strstr(message, "compiled the self-test") == message) trial->stage = STAGE_LOAD;
}

// Every variant must take the same path, even where two tokens are about as likely.
static ingot_status force_token(void *tokens, ingot_mask *mask, ingot_error *error) {
  (void)error;
  uint32_t token = ((const uint32_t *)tokens)[mask->count];
  mask->allowed[token / 32] = 1U << token % 32;
  mask->applies = true;
  return INGOT_OK;
}

static bool keep_logits(void *user, const ingot_event *event) {
  Trial *trial = user;
  size_t size = trial->exercise->vocabulary_size;
  if (event->type == INGOT_EVENT_TOKEN)
    memcpy(trial->logits + trial->rows++ * size, event->logits, size * sizeof(float));
  return true;
}

static ingot_status run_prompts(Trial *trial, const ingot_pack *pack, ingot_session *session) {
  const Exercise *exercise = trial->exercise;
  for (size_t i = 0; i < TRIAL_PROMPTS; i++) {
    ingot_request request;
    ingot_request_init(&request, sizeof request, pack);
    request.prompt = exercise->tokens;
    request.prompt_count = exercise->lengths[i];
    request.max_tokens = exercise->steps;
    request.temperature = 0;
    request.ignore_stop = request.logits = true;
    request.mask = force_token;
    request.mask_user = exercise->tokens + exercise->lengths[i];
    ingot_session_reset(session);
    TRY(ingot_generate(session, &request, keep_logits, trial, &trial->error));
  }
  return INGOT_OK;
}

void trial_run(void *user) {
  Trial *trial = user;
  char device[16];
  (void)snprintf(device, sizeof device, "%u", trial->device);
  ingot_pack_options logging = {sizeof logging, .log = follow_log, .user = trial};
  ingot_model_options options = {sizeof options, device, trial->variant, trial->exercise->context};
  ingot_pack *pack = NULL;
  ingot_model *model = NULL;
  ingot_session *session = NULL;
  trial->status = ingot_pack_open(trial->exercise->path, &logging, &pack, &trial->error);
  if (!trial->status) trial->status = ingot_model_load(pack, &options, &model, &trial->error);
  if (!trial->status) trial->status = ingot_session_create(model, NULL, &session, &trial->error);
  if (trial->status) return; // the process ends here
  trial->stage = STAGE_FORWARD;
  trial->status = run_prompts(trial, pack, session);
  if (trial->status) return;
  trial->stage = STAGE_UNLOAD;
  close_session(session);
  ingot_pack_close(pack);
  trial->stage = STAGE_DONE;
}

double trial_distance(const Trial *trial, const Trial *reference) {
  size_t size = trial->exercise->vocabulary_size;
  double largest = 0;
  for (size_t row = 0; row < reference->rows; row++) {
    double difference = 0, length = 1e-30;
    for (size_t i = row * size; i < (row + 1) * size; i++) {
      double expected = reference->logits[i], error = trial->logits[i] - expected;
      difference += error * error;
      length += expected * expected;
    }
    largest = fmax(largest, isfinite(difference) ? sqrt(difference / length) : 1);
  }
  return largest;
}
