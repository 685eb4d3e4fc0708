// The keys that become an ingot_request.
#include "runtime/embedded/chat/reply/settings.h"

#include "runtime/embedded/chat/template/number.h"
#include "runtime/embedded/core/support.h"

enum { MOST_STOPS = 64, LONGEST_STOP = 1024, MOST_BIAS = 100 };

// The caller's items, in an array with room for `extra` more.
static void *copy_list(Vm *vm, const void *items, size_t count, size_t extra, size_t size) {
  if (count && !items) vm_reject(vm, "a list in the defaults is NULL");
  void *copy = vm_allocate(vm, (uint64_t)count + extra, size);
  if (copy && items) memcpy(copy, items, count * size);
  return copy;
}

static void read_numbers(Vm *vm, Value body, ingot_request *sampling) {
  static const struct {
    char name[19];
    uint8_t offset;
    int8_t least, most;
    bool excludes_least;
  } KEYS[] = {
      {"temperature", offsetof(ingot_request, temperature), 0, 100},
      {"top_p", offsetof(ingot_request, top_p), 0, 1, true},
      {"min_p", offsetof(ingot_request, min_p), 0, 1},
      {"presence_penalty", offsetof(ingot_request, presence_penalty), -2, 2},
      {"frequency_penalty", offsetof(ingot_request, frequency_penalty), -2, 2},
      {"repetition_penalty", offsetof(ingot_request, repetition_penalty), 0, 100, true},
  };
  for (size_t i = 0; i < LENGTH_OF(KEYS); i++) {
    Value value = member(body, KEYS[i].name);
    if (!is_given(value)) continue;
    bool fits = (value.type == VALUE_INTEGER || value.type == VALUE_FLOAT) &&
                real_of(value) >= KEYS[i].least && real_of(value) <= KEYS[i].most;
    float number = fits ? (float)real_of(value) : 0;
    if (!fits || (KEYS[i].excludes_least && number == 0))
      vm_reject(vm, "the request's \"%s\" must be a number %s %d and at most %d", KEYS[i].name,
                KEYS[i].excludes_least ? "over" : "of at least", KEYS[i].least, KEYS[i].most);
    memcpy((char *)sampling + KEYS[i].offset, &number, sizeof number);
  }
}

static uint32_t read_token(Vm *vm, const ingot_pack *pack, Value id, const char *key) {
  uint32_t vocabulary = ingot_pack_describe(pack)->vocabulary_size;
  if (id.type == VALUE_INTEGER && id.integer >= 0 && id.integer < vocabulary) return (uint32_t)id.integer;
  vm_reject(vm, "the request's \"%s\" takes token ids from 0 to %u", key, vocabulary - 1);
  return 0;
}

static void add_tokens(Vm *vm, const ingot_pack *pack, Value body, const char *key, const uint32_t **tokens,
                       size_t *count) {
  Value ids = typed_member(vm, body, key, VALUE_LIST);
  uint32_t *all = copy_list(vm, *tokens, *count, ids.count, sizeof *all);
  for (uint32_t i = 0; all && i < ids.count; i++) all[(*count)++] = read_token(vm, pack, ids.items[i], key);
  *tokens = all;
}

static void read_biases(Vm *vm, const ingot_pack *pack, Value body, ingot_request *sampling) {
  Value dict = typed_member(vm, body, "logit_bias", VALUE_DICT);
  ingot_logit_bias *all = copy_list(vm, sampling->biases, sampling->bias_count, dict.count / 2, sizeof *all);
  for (uint32_t i = 0; all && i < dict.count; i += 2) {
    uint32_t token = read_token(vm, pack, number_from_string(vm, dict.items[i]), "logit_bias");
    Value bias = dict.items[i + 1];
    if (is_number(bias) && real_of(bias) >= -MOST_BIAS && real_of(bias) <= MOST_BIAS)
      all[sampling->bias_count++] = (ingot_logit_bias){token, (float)real_of(bias)};
    else
      vm_reject(vm, "logit_bias[\"%u\"] must be a number from -%d to %d", token, MOST_BIAS, MOST_BIAS);
  }
  sampling->biases = all;
}

static void add_stop(Vm *vm, TextList *stops, const char *text) {
  if (!text || !*text)
    vm_reject(vm, "a stop string is empty, or is no string");
  else if (strlen(text) > LONGEST_STOP)
    vm_reject(vm, "a stop string is longer than %d bytes", LONGEST_STOP);
  else
    stops->items[stops->count++] = join_texts(vm, text, "", "");
}

// The session would look for them in reasoning and tool calls too, so they are taken out of its request.
static void read_stops(Vm *vm, const ingot_pack *pack, Settings *settings) {
  ingot_request *sampling = &settings->sampling;
  Value given = member(settings->body, "stop");
  Value list = given.type == VALUE_LIST ? given : (Value){VALUE_LIST, is_given(given), .items = &given};
  size_t own = sampling->stop_string_count;
  if (own + list.count > MOST_STOPS) vm_reject(vm, "there may be %d stop strings at most", MOST_STOPS);
  if (own + list.count && !ingot_pack_describe(pack)->has_tokenizer)
    vm_fail(vm, INGOT_ERROR_UNSUPPORTED, "stop strings need a pack with a tokenizer");
  const char **texts = copy_list(vm, sampling->stop_strings, own, list.count, sizeof *texts);
  settings->stops.items = texts;
  for (size_t i = 0; texts && i < own + list.count; i++)
    add_stop(vm, &settings->stops, i < own ? texts[i] : utf8_of(vm, list.items[i - own]));
  sampling->stop_string_count = 0;
}

static void tokenize_prompt(Vm *vm, const ingot_pack *pack, Value string, ingot_request *sampling) {
  const ingot_pack_info *info = ingot_pack_describe(pack);
  size_t size, count = 0;
  const char *text = string_to_utf8(vm, string, &size);
  uint32_t *tokens = NULL;
  if (!vm->status) vm->status = ingot_tokenize(pack, text, size, NULL, 0, &tokens, &count, vm->error);
  uint32_t *all = copy_list(vm, info->raw_prefix, info->raw_prefix_count, count, sizeof *all);
  if (all && count) memcpy(all + info->raw_prefix_count, tokens, count * sizeof *all);
  ingot_tokens_free(pack, tokens);
  sampling->prompt = all;
  sampling->prompt_count = info->raw_prefix_count + count;
}

static void read_prompt(Vm *vm, const ingot_pack *pack, Value body, ingot_request *sampling) {
  Value prompt = member(body, "prompt");
  if (is_given(prompt)) sampling->prompt_count = 0;
  if (prompt.type == VALUE_STRING)
    tokenize_prompt(vm, pack, prompt, sampling);
  else
    add_tokens(vm, pack, body, "prompt", &sampling->prompt, &sampling->prompt_count);
  if (!sampling->prompt_count) vm_reject(vm, "the prompt is empty");
}

// A chat request has a switch and a count. A raw one may have just the count, under the switch's name.
static void read_logprobs(Vm *vm, Value body, bool raw, ingot_request *sampling) {
  Value flag = member(body, "logprobs");
  bool is_count = raw && flag.type == VALUE_INTEGER;
  if (is_given(flag))
    sampling->logprobs = is_count || value_is_true(typed_member(vm, body, "logprobs", VALUE_BOOLEAN));
  sampling->top_logprobs = (uint32_t)integer_member(vm, body, is_count ? "logprobs" : "top_logprobs", 0,
                                                    INGOT_MAX_TOP_LOGPROBS, sampling->top_logprobs);
  if (sampling->top_logprobs && !sampling->logprobs)
    vm_reject(vm, "\"top_logprobs\" needs \"logprobs\" to be true");
}

void settings_read_sampling(Vm *vm, const ingot_pack *pack, const ingot_reply_options *options,
                            Settings *settings) {
  ingot_request *sampling = &settings->sampling;
  Value body = settings->body;
  ingot_request_init(sampling, sizeof *sampling, pack);
  if (!vm->status) vm->status = ingot_adopt(sampling, sizeof *sampling, options->defaults, vm->error);
  sampling->size = sizeof *sampling;

  read_numbers(vm, body, sampling);
  int64_t top_k = integer_member(vm, body, "top_k", -1, UINT32_MAX, sampling->top_k); // -1 is vLLM's "off"
  sampling->top_k = (uint32_t)GREATER(top_k, 0);
  sampling->seed = (uint64_t)integer_member(vm, body, "seed", INT64_MIN, INT64_MAX, (int64_t)sampling->seed);
  int64_t limit = integer_member(vm, body, "max_tokens", 0, UINT32_MAX, sampling->max_tokens);
  sampling->max_tokens = (uint32_t)integer_member(vm, body, "max_completion_tokens", 0, UINT32_MAX, limit);
  Value ignores = typed_member(vm, body, "ignore_eos", VALUE_BOOLEAN);
  if (is_given(ignores)) sampling->ignore_stop = ignores.integer;

  read_logprobs(vm, body, options->raw, sampling);
  read_biases(vm, pack, body, sampling);
  add_tokens(vm, pack, body, "stop_token_ids", &sampling->stop_tokens, &sampling->stop_token_count);
  read_stops(vm, pack, settings);
  if (options->raw) read_prompt(vm, pack, body, sampling);
}
