// A response is a streamed chat completion, translated on the way in and on the way out.
#include "runtime/cli/serve/responses/responses.h"

#include "runtime/cli/fields.h"
#include "runtime/cli/serve/completions.h"
#include "runtime/cli/serve/metrics.h"
#include "runtime/cli/serve/responses/output.h"
#include "runtime/cli/serve/responses/request.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct {
  ingot_completion *completion;
  Output *output;
} Translation;

static Answer begin_completion(const Server *server, Task *task, json_t *body) {
  json_t *chat;
  Answer refusal = translate_request(body, &chat);
  if (refusal.status) return refusal;
  Request request = *job_request(task->job);
  request.body = json_dumps(chat, JSON_COMPACT); // to_text would round the numbers
  json_decref(chat);
  if (!request.body) die(EXIT_FAILURE, "out of memory");
  request.body_size = strlen(request.body);

  ingot_completion *completion;
  ingot_completion_error error;
  ingot_status status = create_completion(server, &request, false, &completion, &error);
  free(request.body);
  if (status) return translate_failure(status, &error.cause, error.param);
  Translation *translation = task->state = resize(NULL, 1, sizeof *translation);
  *translation = (Translation){completion, output_create(body, task)};
  return (Answer){0};
}

static Answer begin(Server *server, Task *task) {
  const Request *request = job_request(task->job);
  size_t mark = strlen(BYTE_ORDER_MARK);
  if (request->body_size < mark || memcmp(request->body, BYTE_ORDER_MARK, mark) != 0) mark = 0;
  json_t *body;
  ingot_error error;
  ingot_status status = parse_object(request->body + mark, request->body_size - mark, &body, &error);
  Answer answer = status ? answer_failure(status, &error, "") : begin_completion(server, task, body);
  json_decref(body);
  return answer;
}

static bool advance(Task *task, Answer *answer) {
  Translation *translation = task->state;
  const ingot_completion_event *event;
  ingot_completion_error error;
  ingot_status status = ingot_completion_poll(translation->completion, task->session, false, &event, &error);
  if (status) *answer = translate_failure(status, &error.cause, error.param);
  if (status == INGOT_ERROR_REPLY)
    json_object_set_new(field(answer->body, "error"), "output", output_abandon(translation->output));
  if (status) return true;
  count_tokens(task, event->source);
  if (event->type == INGOT_COMPLETION_CHUNK) {
    json_t *chunk = json_loadb(event->json, event->json_size, JSON_ALLOW_NUL, NULL);
    if (chunk)
      output_add_chunk(translation->output, chunk);
    else
      *answer = answer_error(500, "internal_error", "a chunk of the reply is not valid JSON");
    json_decref(chunk);
  }
  if (event->type == INGOT_COMPLETION_DONE) *answer = output_finish(translation->output);
  return event->type != INGOT_COMPLETION_PENDING;
}

static void end(Task *task) {
  Translation *translation = task->state;
  ingot_completion_free(translation->completion);
  output_free(translation->output);
  free(translation);
}

const Generation RESPONSE = {begin, advance, end};
