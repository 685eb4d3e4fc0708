#include "runtime/cli/serve/completions.h"

#include "runtime/cli/render.h"
#include "runtime/cli/sampling_flags.h"
#include "runtime/embedded/core/base.h"

enum { DEFAULT_TEXT_TOKENS = 16 }; // as OpenAI has it

static ingot_status create_completion(const Server *server, const Request *request, bool is_raw,
                                      ingot_completion **completion, ingot_completion_error *error) {
  ingot_request defaults = make_request(server->pack, &(SamplingFlags){0});
  defaults.speculation = server->speculation;
  if (is_raw) defaults.max_tokens = DEFAULT_TEXT_TOKENS;
  struct tm now;
  ingot_chat_request chat = {sizeof chat, .json = request->body ? request->body : "",
                             .json_size = request->body_size, .now = local_now(&now)};
  ingot_reply_options reply = {sizeof reply, &defaults, .raw = is_raw};
  ingot_completion_options options = {sizeof options, &reply,      server->name,
                                      time(NULL),     seconds_now, request->arrival};
  return ingot_completion_create(server->pack, &chat, &options, completion, error);
}

Answer complete(Server *server, Job *job, bool is_raw) {
  ingot_completion *completion;
  ingot_completion_error error;
  ingot_status status = create_completion(server, job_request(job), is_raw, &completion, &error);
  Answer answer = {0};
  json_t *failed_choices = NULL;
  while (!status && !answer.status) {
    const ingot_completion_event *event;
    status = ingot_completion_poll(completion, server->session, true, &event, &error);
    if (!status && job_is_cancelled(job))
      status = ingot_fail(&error.cause, INGOT_ERROR_CANCELLED, "the reply was cancelled");
    if (status == INGOT_ERROR_REPLY) failed_choices = json_loads(event->json, JSON_ALLOW_NUL, NULL);
    if (status) break;
    if (event->type == INGOT_COMPLETION_CHUNK) job_send_event(job, event->json);
    if (event->type == INGOT_COMPLETION_DONE) answer = answer_text(event->json_size ? event->json : "[DONE]");
  }
  ingot_completion_free(completion);
  if (status) answer = answer_failure(status, &error.cause, error.param);
  if (failed_choices) json_object_set_new(json_object_get(answer.body, "error"), "choices", failed_choices);
  return answer;
}
