#include "runtime/embedded/core/sampler.h"

#include <float.h>
#include <math.h>

static void set_bit(uint32_t *bitmap, uint32_t index) { bitmap[index / 32] |= 1U << index % 32; }

ingot_status ingot_sampler_init(Sampler *sampler, const ingot_pack *pack, ingot_error *error) {
  *sampler = (Sampler){.pack = pack, .wanted = {.top_p = 1, .repetition_penalty = 1}};
  sampler->unused = ingot_allocate(&pack->info.allocator, bitmap_size(sampler), 1);
  sampler->banned = ingot_allocate(&pack->info.allocator, bitmap_size(sampler), 1);
  if (!sampler->unused || !sampler->banned) return out_of_memory(error);
  for (uint32_t token = 0; pack->info.has_tokenizer && token < pack->info.vocabulary_size; token++)
    if (!text_has_token(&pack->tokenizer, token)) set_bit(sampler->unused, token);
  for (size_t i = 0; i < pack->suppressed_count; i++) set_bit(sampler->unused, pack->suppressed[i]);
  memcpy(sampler->banned, sampler->unused, bitmap_size(sampler));
  return INGOT_OK;
}

void ingot_sampler_free(Sampler *sampler) {
  if (!sampler->pack) return;
  ingot_release(&sampler->pack->info.allocator, sampler->unused);
  ingot_release(&sampler->pack->info.allocator, sampler->banned);
  ingot_release(&sampler->pack->info.allocator, sampler->bias);
  ingot_release(&sampler->pack->info.allocator, sampler->mask);
  ingot_release(&sampler->pack->info.allocator, sampler->counts);
}

static ingot_status check_settings(const ingot_request *request, ingot_error *error) {
  const char *problem = NULL;
  if (!(request->temperature >= 0 && request->temperature <= FLT_MAX))
    problem = "temperature must be 0 or more";
  if (!(request->top_p > 0 && request->top_p <= 1)) problem = "top_p must be over 0 and at most 1";
  if (!(request->min_p >= 0 && request->min_p <= 1)) problem = "min_p must be from 0 to 1";
  if (!isfinite(request->presence_penalty)) problem = "presence_penalty must be finite";
  if (!isfinite(request->frequency_penalty)) problem = "frequency_penalty must be finite";
  if (!(request->repetition_penalty > 0 && request->repetition_penalty <= FLT_MAX))
    problem = "repetition_penalty must be over 0";
  if (request->top_logprobs > INGOT_MAX_TOP_LOGPROBS) problem = "top_logprobs must be at most 20";
  if (request->top_logprobs && !request->logprobs) problem = "top_logprobs needs logprobs";
  return problem ? ingot_fail(error, INGOT_ERROR_ARGUMENT, "%s", problem) : INGOT_OK;
}

static ingot_status set_biases(Sampler *sampler, const ingot_logit_bias *biases, size_t count,
                               ingot_error *error) {
  uint32_t vocabulary = sampler->pack->info.vocabulary_size;
  for (size_t i = 0; i < count; i++) {
    if (biases[i].token >= vocabulary)
      return ingot_fail(error, INGOT_ERROR_ARGUMENT, "biased token %u is outside the vocabulary of %u",
                        biases[i].token, vocabulary);
    if (!(biases[i].bias <= FLT_MAX))
      return ingot_fail(error, INGOT_ERROR_ARGUMENT, "the bias of token %u must be finite or -infinity",
                        biases[i].token);
  }
  uint64_t checksum = count ? ingot_checksum(biases, count * sizeof *biases) : 0;
  if (checksum == sampler->bias_checksum) return INGOT_OK;
  if (!sampler->bias)
    sampler->bias = ingot_allocate(&sampler->pack->info.allocator, vocabulary, sizeof(float));
  if (!sampler->bias) return out_of_memory(error);

  memset(sampler->bias, 0, vocabulary * sizeof(float));
  memcpy(sampler->banned, sampler->unused, bitmap_size(sampler));
  for (size_t i = 0; i < count; i++) {
    if (isinf(biases[i].bias))
      set_bit(sampler->banned, biases[i].token);
    else
      sampler->bias[biases[i].token] = biases[i].bias;
  }
  sampler->bias_checksum = checksum;
  sampler->banned_is_stale = sampler->bias_is_stale = true;
  return INGOT_OK;
}

static bool has_additive_penalty(const SamplerSettings *settings) {
  return settings->presence_penalty != 0 || settings->frequency_penalty != 0;
}

static bool has_penalty(const SamplerSettings *settings) {
  return has_additive_penalty(settings) || settings->repetition_penalty != 1;
}

// Kernels that do not know the mark read it as a count, which only the additive penalties can tell.
static bool penalizes_prompt(const Sampler *sampler, const SamplerSettings *settings) {
  return settings->repetition_penalty != 1 &&
         (sampler->pack->marks_prompt || !has_additive_penalty(settings));
}

static ingot_status provide(const Sampler *sampler, uint32_t **array, size_t size, ingot_error *error) {
  if (!*array) *array = ingot_allocate(&sampler->pack->info.allocator, size, 1);
  return *array ? INGOT_OK : out_of_memory(error);
}

static size_t counts_size(const Sampler *sampler) {
  return sampler->pack->info.vocabulary_size * sizeof *sampler->counts;
}

ingot_status ingot_sampler_configure(Sampler *sampler, const ingot_request *request, ingot_error *error) {
  TRY(check_settings(request, error));
  SamplerSettings settings = {
      .seed = request->seed,
      .temperature = request->temperature,
      .top_p = request->top_p,
      .top_k = request->top_k,
      .min_p = request->min_p,
      .presence_penalty = request->presence_penalty,
      .frequency_penalty = request->frequency_penalty,
      .repetition_penalty = request->repetition_penalty,
  };
  if (request->mask) TRY(provide(sampler, &sampler->mask, bitmap_size(sampler), error));
  if (penalizes_prompt(sampler, &settings) || (request->mask && has_penalty(&settings)))
    TRY(provide(sampler, &sampler->counts, counts_size(sampler), error));
  TRY(set_biases(sampler, request->biases, request->bias_count, error));
  sampler->wanted = settings;
  return INGOT_OK;
}

void ingot_sampler_unmask(Sampler *sampler) {
  sampler->banned_is_stale |= sampler->is_masked;
  sampler->is_masked = false;
}

ingot_status ingot_sampler_find_bans(const Sampler *sampler, ingot_mask_function *function, void *user,
                                     ingot_mask *mask, ingot_error *error) {
  uint32_t *bits = memset(mask->allowed, 0, bitmap_size(sampler));
  ingot_error cause = {"the mask function failed"};
  ingot_status status = function(user, mask, &cause);
  if (status != INGOT_OK) return ingot_fail(error, status, "%s", cause.message);
  if (!mask->applies) {
    memcpy(bits, sampler->banned, bitmap_size(sampler));
    return INGOT_OK;
  }
  uint32_t vocabulary = sampler->pack->info.vocabulary_size;
  if (vocabulary % 32) bits[vocabulary / 32] &= (1U << vocabulary % 32) - 1;
  for (uint32_t i = 0; i < (vocabulary + 31) / 32; i++) bits[i] = ~bits[i] | sampler->banned[i];
  return INGOT_OK;
}

bool ingot_sampler_bans_all(const Sampler *sampler, const uint32_t *bans) {
  for (size_t i = 0; i < bitmap_size(sampler) / sizeof *bans; i++)
    if (~bans[i]) return false;
  return true;
}

ingot_status ingot_sampler_ask(Sampler *sampler, ingot_mask_function *function, void *user,
                               const uint32_t *tokens, size_t count, ingot_error *error) {
  ingot_mask mask = {sizeof mask, tokens, count, sampler->mask};
  TRY(ingot_sampler_find_bans(sampler, function, user, &mask, error));
  ingot_sampler_unmask(sampler);
  if (!mask.applies) return INGOT_OK;
  sampler->is_masked = sampler->banned_is_stale = true;
  if (!ingot_sampler_bans_all(sampler, sampler->mask)) return INGOT_OK;
  return ingot_fail(error, INGOT_ERROR_ARGUMENT, "every token is masked or banned after %zu of the reply",
                    count);
}

static void send_counts(Sampler *sampler, Runner *runner, const PackField *field, const uint32_t *tokens,
                        size_t prompt_count, size_t reply_count) {
  size_t first = penalizes_prompt(sampler, &sampler->wanted) ? 0 : prompt_count;
  if (first == prompt_count + reply_count) {
    ingot_runner_zero(runner, field->buffer, field->offset, field->size);
    return;
  }
  memset(sampler->counts, 0, counts_size(sampler));
  for (size_t i = first; i < prompt_count; i++) sampler->counts[tokens[i]] = PACK_COUNT_IN_PROMPT;
  for (size_t i = 0; i < reply_count; i++) sampler->counts[tokens[prompt_count + i]]++;
  ingot_runner_write(runner, field, sampler->counts, counts_size(sampler));
}

void ingot_sampler_send(Sampler *sampler, Runner *runner, const PackField *fields, const uint32_t *tokens,
                        size_t prompt_count, size_t reply_count) {
  const SamplerSettings *wanted = &sampler->wanted;
  size_t offset = 0;
  for (uint32_t id = PACK_FIELD_SEED; id <= PACK_FIELD_REPETITION_PENALTY; id++) {
    size_t size = id == PACK_FIELD_SEED ? sizeof wanted->seed : sizeof(uint32_t);
    const char *value = (const char *)wanted + offset;
    if (memcmp(value, (const char *)&sampler->sent + offset, size) != 0)
      ingot_runner_write(runner, &fields[id], value, size);
    offset += size;
  }
  sampler->sent = *wanted;

  // Without a penalty the counts have no effect, so earlier replies' may stay.
  if (has_penalty(wanted))
    send_counts(sampler, runner, &fields[PACK_FIELD_COUNTS], tokens, prompt_count, reply_count);
  if (sampler->bias_is_stale)
    ingot_runner_write(runner, &fields[PACK_FIELD_BIAS], sampler->bias,
                       sampler->pack->info.vocabulary_size * sizeof(float));
  sampler->bias_is_stale = false;
}

void ingot_sampler_send_bans(Sampler *sampler, Runner *runner, const PackField *fields) {
  if (!sampler->banned_is_stale) return;
  ingot_runner_write(runner, &fields[PACK_FIELD_BANNED], sampler_bans(sampler), bitmap_size(sampler));
  sampler->banned_is_stale = false;
}

void ingot_sampler_forget(Sampler *sampler) {
  sampler->sent = (SamplerSettings){0};
  sampler->banned_is_stale = true;
  sampler->bias_is_stale = sampler->bias_checksum != 0;
}
