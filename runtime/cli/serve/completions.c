#include "runtime/cli/serve/completions.h"

#include "runtime/cli/fields.h"
#include "runtime/cli/json_output.h"
#include "runtime/cli/serve/order.h"

// In a response that is not streamed, where each takes most of a kilobyte until the end.
enum { MAX_LOGPROBS = 1 << 17 };

// Sums over a request's choices. A prompt counts once in `prompt`, however many choices it has.
typedef struct {
  json_int_t prompt, cached, generated, reasoning;
  json_int_t drafted, accepted, passes;
  double prefill_tokens, decode_tokens;
  double queue_seconds, prefill_seconds, decode_seconds;
} Totals;

typedef struct {
  Server *server;
  Job *job;
  const Shape *shape;
  Order order;
  json_t *head;    // the members that every chunk has
  json_t *choices; // that have ended, unless they are streamed
  size_t choice_count, logprob_count;
  Totals totals;

  // The choice that is being generated
  ingot_reply *reply;
  json_int_t index;
  json_t *logprobs; // not yet sent, or NULL
  size_t characters;
  double last_token_at; // at first, when it started
  bool has_tokens;
} Completion;

static json_t *describe_usage(const Totals *totals) {
  return json_pack("{sI sI sI s{sI} s{sI}}", "prompt_tokens", totals->prompt, "completion_tokens",
                   totals->generated, "total_tokens", totals->prompt + totals->generated,
                   "prompt_tokens_details", "cached_tokens", totals->cached, "completion_tokens_details",
                   "reasoning_tokens", totals->reasoning);
}

static json_t *describe_timings(const Totals *totals) {
  return json_pack("{sf sf sf sf sf}", "queue_seconds", totals->queue_seconds, "prefill_seconds",
                   totals->prefill_seconds, "decode_seconds", totals->decode_seconds,
                   "prefill_tokens_per_second", rate(totals->prefill_tokens, totals->prefill_seconds),
                   "decode_tokens_per_second", rate(totals->decode_tokens, totals->decode_seconds));
}

static json_t *describe_speculation(const Totals *totals) {
  return speculation_as_json(totals->drafted, totals->accepted, totals->passes);
}

// Both take over the object that they are given, and the first also the logprobs so far.
static json_t *make_choice(Completion *c, json_t *members, const char *finish_reason) {
  json_t *choice =
      json_pack("{sI so? ss?}", "index", c->index, "logprobs", c->logprobs, "finish_reason", finish_reason);
  c->logprobs = NULL;
  json_object_update_new(choice, members);
  return choice;
}

static json_t *with_head(const Completion *c, json_t *members) {
  json_t *whole = json_copy(c->head);
  json_object_update_new(whole, members);
  return whole;
}

static void send_chunk(Completion *c, json_t *members) {
  char *text = to_text(with_head(c, members));
  job_send_event(c->job, text);
  free(text);
}

static void send_delta(Completion *c, json_t *delta) {
  send_chunk(c, json_pack("{s[o]}", "choices", make_choice(c, delta, NULL)));
}

static void send_progress(Completion *c, const ingot_event *event) {
  json_t *choice = make_choice(c, c->shape->delta(c->reply, NULL), NULL);
  send_chunk(c, json_pack("{s[o] s{sI sI sI}}", "choices", choice, "prompt_progress", "total",
                          (json_int_t)event->prompt_count, "cache", (json_int_t)event->prompt_cached,
                          "processed", (json_int_t)event->prompt_done));
}

static void time_token(Completion *c) {
  double now = seconds_now();
  *(c->has_tokens ? &c->totals.decode_seconds : &c->totals.prefill_seconds) += now - c->last_token_at;
  c->totals.decode_tokens += c->has_tokens;
  c->last_token_at = now;
  c->has_tokens = true;
}

static void note_logprob(Completion *c, const ingot_event *token) {
  if (!c->logprobs) c->logprobs = json_object();
  c->shape->add_logprob(c->logprobs, c->server->pack, token, c->characters);
  if (!c->order.stream) c->logprob_count += 1 + token->top_logprob_count;
  size_t size;
  const char *bytes = ingot_token_bytes(c->server->pack, token->token, &size);
  for (size_t i = 0; i < size; i++) c->characters += (bytes[i] & 0xC0) != 0x80;
}

static bool receive(void *user, const ingot_reply_event *event) {
  Completion *c = user;
  switch (event->type) {
  case INGOT_REPLY_PROMPT:
    if (c->order.progress) send_progress(c, event->source);
    break;
  case INGOT_REPLY_TOKEN:
    time_token(c);
    if (c->order.logprobs) note_logprob(c, event->source);
    break;
  case INGOT_REPLY_REASONING:
  case INGOT_REPLY_CONTENT:
  case INGOT_REPLY_CALL:
  case INGOT_REPLY_ARGUMENTS:
    if (c->order.stream) send_delta(c, c->shape->delta(c->reply, event));
    break;
  default: break;
  }
  return c->logprob_count <= MAX_LOGPROBS && !job_is_cancelled(c->job);
}

static void add_to_totals(Totals *totals, const ingot_reply_info *info, bool is_new_prompt) {
  totals->prompt += is_new_prompt ? (json_int_t)info->prompt_count : 0;
  totals->cached += is_new_prompt ? info->prompt_cached : 0;
  totals->generated += info->generated;
  totals->drafted += info->drafted;
  totals->accepted += info->accepted;
  totals->passes += info->passes;
  totals->reasoning += info->reasoning_tokens;
  totals->prefill_tokens += (double)(info->prompt_count - info->prompt_cached);
}

static void end_choice(Completion *c, ingot_finish_reason finish) {
  const char *reason = finish == INGOT_FINISH_TOOL_CALLS ? "tool_calls"
                       : finish == INGOT_FINISH_STOP     ? "stop"
                                                         : "length";
  if (!c->order.stream) {
    json_array_append_new(c->choices, make_choice(c, c->shape->whole(c->reply), reason));
    return;
  }
  json_t *choice = make_choice(c, c->shape->delta(c->reply, NULL), reason);
  bool is_last = (size_t)c->index + 1 == c->choice_count;
  send_chunk(c, json_pack("{s[o] so* so*}", "choices", choice, "timings",
                          is_last ? describe_timings(&c->totals) : NULL, "speculation",
                          is_last ? describe_speculation(&c->totals) : NULL));
}

static ingot_status run_choice(Completion *c, uint32_t repeat, ingot_error *error) {
  c->characters = 0;
  c->has_tokens = false;
  c->last_token_at = seconds_now();
  TRY(ingot_reply_start(c->reply, c->server->session, repeat, error));
  if (c->order.stream && c->shape->opening) send_delta(c, c->shape->opening());
  TRY(ingot_reply_wait(c->reply, receive, c, error));
  if (job_is_cancelled(c->job)) return ingot_fail(error, INGOT_ERROR_CANCELLED, "the reply was cancelled");
  if (c->logprob_count > MAX_LOGPROBS)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "a response holds at most %d logprobs; use \"stream\"",
                      MAX_LOGPROBS);
  const ingot_reply_info *info = ingot_reply_describe(c->reply);
  if (!c->has_tokens) c->totals.prefill_seconds += seconds_now() - c->last_token_at;
  add_to_totals(&c->totals, info, repeat == 0);
  end_choice(c, info->finish_reason);
  c->index++;
  return INGOT_OK;
}

static ingot_status run_prompt(Completion *c, size_t prompt, ingot_error *error) {
  ingot_reply_free(c->reply);
  c->reply = NULL;
  TRY(order_create_reply(&c->order, prompt, &c->reply, error));
  uint32_t n = ingot_reply_describe(c->reply)->n;
  c->choice_count = n * c->order.prompt_count;
  if (c->choice_count > MAX_CHOICES)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "\"n\" times the number of prompts may be at most %d",
                      MAX_CHOICES);
  for (uint32_t repeat = 0; repeat < n; repeat++) TRY(run_choice(c, repeat, error));
  return INGOT_OK;
}

static json_t *make_head(const Completion *c) {
  const Shape *shape = c->shape;
  json_t *id = json_sprintf("%s-%014llx", shape->id_prefix, (unsigned long long)c->order.defaults.seed);
  return json_pack("{so ss sI so so*}", "id", id, "object",
                   c->order.stream ? shape->chunk_object : shape->object, "created", (json_int_t)time(NULL),
                   "model", lenient_string(c->server->name), "usage",
                   c->order.include_usage ? json_null() : NULL);
}

// Returns the whole response, or NULL at the end of a stream.
static json_t *conclude(Completion *c) {
  if (c->order.stream && !c->order.include_usage) return NULL;
  json_t *members =
      json_pack("{sO so so so}", "choices", c->choices, "usage", describe_usage(&c->totals), "timings",
                describe_timings(&c->totals), "speculation", describe_speculation(&c->totals));
  if (!c->order.stream) return with_head(c, members);
  send_chunk(c, members);
  return NULL;
}

Answer complete(Server *server, Job *job, const Shape *shape) {
  const Request *request = job_request(job);
  Completion c = {server, job, shape, .totals.queue_seconds = seconds_now() - request->arrival};
  ingot_error error;
  ingot_status status = order_read(&c.order, server->pack, request, shape->is_raw, &error);
  c.order.defaults.speculation = server->speculation;
  c.head = make_head(&c);
  c.choices = json_array();
  for (size_t prompt = 0; prompt < c.order.prompt_count && !status; prompt++)
    status = run_prompt(&c, prompt, &error);
  Answer answer = status ? answer_failure(status, &error) : (Answer){200, conclude(&c)};

  ingot_reply_free(c.reply);
  json_decref(c.logprobs);
  json_decref(c.choices);
  json_decref(c.head);
  order_free(&c.order);
  return answer;
}
