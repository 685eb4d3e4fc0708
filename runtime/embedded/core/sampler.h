// The host's side of sampling: checks a request's settings, and sends the GPU those that have changed.
#pragma once

#include "runtime/embedded/core/device.h"

// The fields from PACK_FIELD_SEED to PACK_FIELD_REPETITION_PENALTY.
typedef struct {
  uint64_t seed;
  float temperature, top_p;
  uint32_t top_k;
  float min_p, presence_penalty, frequency_penalty, repetition_penalty;
} SamplerSettings;

typedef struct {
  const ingot_pack *pack;
  SamplerSettings wanted, sent;
  uint32_t *unused; // a bit for each row of logits that has no token, or one that the pack suppresses
  uint32_t *banned; // those, and the ones that the request bans
  float *bias;      // NULL until a request has a bias
  uint32_t *mask;   // NULL until a request has a mask; if `is_masked`, what is banned for the next token
  uint32_t *counts; // NULL until a request's penalties start from tokens that are already there
  uint64_t bias_checksum;
  bool is_masked, banned_is_stale, bias_is_stale;
} Sampler;

// Free it even after a failure.
ingot_status ingot_sampler_init(Sampler *sampler, const ingot_pack *pack, ingot_error *error);
void ingot_sampler_free(Sampler *sampler);

// Changes nothing if it fails.
ingot_status ingot_sampler_configure(Sampler *sampler, const ingot_request *request, ingot_error *error);

// Puts the question to `function`, and leaves in its `allowed` the tokens that are then banned.
ingot_status ingot_sampler_find_bans(const Sampler *sampler, ingot_mask_function *function, void *user,
                                     ingot_mask *mask, ingot_error *error);
bool ingot_sampler_bans_all(const Sampler *sampler, const uint32_t *bans);

// Asks `function` what may follow the reply's `tokens`, and sets `is_masked`.
ingot_status ingot_sampler_ask(Sampler *sampler, ingot_mask_function *function, void *user,
                               const uint32_t *tokens, size_t count, ingot_error *error);
void ingot_sampler_unmask(Sampler *sampler);

// Call before a reply's first round, and before the first after any that were taken back. `tokens` are the
// prompt and then the reply so far.
void ingot_sampler_send(Sampler *sampler, Runner *runner, const PackField *fields, const uint32_t *tokens,
                        size_t prompt_count, size_t reply_count);

// Call before each round.
void ingot_sampler_send_bans(Sampler *sampler, Runner *runner, const PackField *fields);

// Call when the session's buffers have been zeroed.
void ingot_sampler_forget(Sampler *sampler);

static inline size_t bitmap_size(const Sampler *sampler) {
  return (sampler->pack->info.vocabulary_size + 31) / 32 * sizeof(uint32_t);
}

// What may not be the next token.
static inline const uint32_t *sampler_bans(const Sampler *sampler) {
  return sampler->is_masked ? sampler->mask : sampler->banned;
}
