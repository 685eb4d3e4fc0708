#include "runtime/cli/serve/order.h"

#include "runtime/cli/cli.h"
#include "runtime/cli/fields.h"
#include "runtime/cli/sampling_flags.h"

enum { DEFAULT_TEXT_TOKENS = 16 }; // as OpenAI has it

// OpenAI's clients merge "extra_body" into the request, but WebLLM's sends it as a member.
static void lift_extra_body(json_t *body) {
  json_t *extra = json_incref(field(body, "extra_body"));
  if (json_is_object(extra)) json_object_del(body, "extra_body");
  json_object_update_new(body, extra);
}

static ingot_status read_streaming(Order *order, ingot_error *error) {
  json_t *options = field(order->body, "stream_options");
  if (options && !json_is_object(options))
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "\"stream_options\" must be an object");
  if (json_is_false(field(options, "include_obfuscation"))) json_object_del(options, "include_obfuscation");
  TRY(refuse_other_fields(options, (const char *[]){"include_usage", NULL}, error));
  TRY(read_flag(options, "include_usage", &order->include_usage, error));
  TRY(read_flag(order->body, "stream", &order->stream, error));
  TRY(read_flag(order->body, "return_progress", &order->progress, error));
  if (order->stream || !order->progress) return INGOT_OK;
  return ingot_fail(error, INGOT_ERROR_ARGUMENT, "\"return_progress\" needs \"stream\"");
}

// Some clients send every key, with its default.
static ingot_status refuse_unless(bool is_default, json_t *body, const char *name, ingot_error *error) {
  if (field(body, name) && !is_default)
    return ingot_fail(error, INGOT_ERROR_UNSUPPORTED, "\"%s\" is not supported", name);
  json_object_del(body, name);
  return INGOT_OK;
}

// Here "logprobs" is how many of the likeliest tokens to list.
static ingot_status read_text_logprobs(Order *order, ingot_error *error) {
  const json_t *count = field(order->body, "logprobs");
  json_int_t top = json_integer_value(count);
  if (count && (!json_is_integer(count) || top < 0 || top > INGOT_MAX_TOP_LOGPROBS))
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "\"logprobs\" must be a whole number from 0 to %d",
                      INGOT_MAX_TOP_LOGPROBS);
  order->defaults.logprobs = order->logprobs = count != NULL;
  order->defaults.top_logprobs = (uint32_t)top;
  json_object_del(order->body, "logprobs");
  return INGOT_OK;
}

static ingot_status read_text_keys(Order *order, ingot_error *error) {
  json_t *body = order->body, *prompt = field(body, "prompt");
  if (!prompt) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "the request has no \"prompt\"");
  const json_t *first = json_array_get(prompt, 0);
  bool is_batch = json_is_string(first) || json_is_array(first);
  order->prompts = is_batch ? json_incref(prompt) : json_pack("[O]", prompt);
  order->prompt_count = json_array_size(order->prompts);
  order->defaults.max_tokens = DEFAULT_TEXT_TOKENS;

  TRY(refuse_unless(json_is_false(field(body, "echo")), body, "echo", error));
  TRY(refuse_unless(json_number_value(field(body, "best_of")) == 1, body, "best_of", error));
  TRY(refuse_unless(false, body, "suffix", error));
  return read_text_logprobs(order, error);
}

ingot_status order_read(Order *order, const ingot_pack *pack, const Request *request, bool is_raw,
                        ingot_error *error) {
  *order = (Order){pack, request, .prompt_count = 1};
  order->defaults = make_request(pack, &(SamplingFlags){0});
  // A chat goes on as the text that it came as, so its integers need not fit 64 bits.
  size_t flags = is_raw ? 0 : JSON_DECODE_INT_AS_REAL;
  TRY(parse_object(request->body, request->body_size, flags, &order->body, error));
  lift_extra_body(order->body);
  TRY(read_streaming(order, error));
  TRY(refuse_unless(json_is_false(field(order->body, "store")), order->body, "store", error));
  return is_raw ? read_text_keys(order, error) : read_flag(order->body, "logprobs", &order->logprobs, error);
}

void order_free(Order *order) {
  json_decref(order->prompts);
  json_decref(order->body);
}

ingot_status order_create_reply(const Order *order, size_t prompt, ingot_reply **reply, ingot_error *error) {
  time_t seconds = time(NULL);
  struct tm now;
  ingot_chat_request request = {sizeof request, .json = order->request->body,
                                .json_size = order->request->body_size, .now = localtime_r(&seconds, &now)};
  ingot_reply_options options = {sizeof options, &order->defaults, (const char *[]){"return_progress", NULL},
                                 .raw = order->prompts != NULL};
  if (!options.raw) return ingot_reply_create(order->pack, &request, &options, reply, error);

  json_object_set(order->body, "prompt", json_array_get(order->prompts, prompt));
  request.json_size = json_dumpb(order->body, NULL, 0, JSON_COMPACT);
  char *text = resize(NULL, request.json_size, 1);
  json_dumpb(order->body, text, request.json_size, JSON_COMPACT);
  request.json = text;
  ingot_status status = ingot_reply_create(order->pack, &request, &options, reply, error);
  free(text);
  return status;
}
