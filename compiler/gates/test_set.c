#include "compiler/gates/test_set.h"

#include "compiler/base/numbers.h"
#include "compiler/gates/defaults.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { WINDOW = 512, BATCH_WINDOWS = 4, LEAST_CONTEXT = 4, LONG_SAMPLE_SCORED = 32 };
enum {
  ARBITRARY_PROMPTS = 4,
  ARBITRARY_PROMPT_TOKENS = 8,
  ARBITRARY_STEPS = 32,
  ARBITRARY_TEXT_TOKENS = 512
};

typedef struct {
  Job *job;
  const TextProcessor *processor;
  uint32_t context;
  TestSet *set;
  uint64_t state;
} Builder;

// For a model that cannot read text: ids from all over the vocabulary, and always the same ones.
static Tokens arbitrary_ids(Builder *builder, uint32_t count) {
  Tokens ids = {0};
  while (ids.count < count) {
    builder->state = builder->state * 6364136223846793005U + 1442695040888963407U;
    PUSH(&builder->job->arena, ids, (uint32_t)(builder->state >> 33) % builder->set->vocabulary);
  }
  return ids;
}

static bool encode_prompt(const Builder *builder, const Prompt *prompt, Sample *sample, Error *error) {
  Arena *arena = &builder->job->arena;
  *sample = (Sample){prompt->chat ? prompt->chat : prompt->raw, prompt->tokens, prompt->max_tokens,
                     prompt->must_stop};
  if (prompt->chat)
    return processor_encode_chat(arena, builder->processor, prompt->chat, &sample->given, error);
  if (prompt->raw) {
    processor_append_raw(arena, builder->processor, NULL, 0, &sample->given);
    return processor_encode(arena, builder->processor, prompt->raw, &sample->given, error);
  }
  sample->label = arena_format(arena, "%zu token ids", prompt->tokens.count);
  for (size_t i = 0; i < prompt->tokens.count; i++)
    if (prompt->tokens.items[i] >= builder->set->vocabulary)
      return fail(error, "%u is not in the vocabulary of %u", prompt->tokens.items[i],
                  builder->set->vocabulary);
  return true;
}

static bool add_own_prompt(Builder *builder, const Prompt *prompt, Error *error) {
  Sample sample;
  if (!encode_prompt(builder, prompt, &sample, error)) return false;
  if (!sample.given.count) return fail(error, "it has no tokens");
  if (sample.given.count + sample.max_tokens > builder->context)
    return fail(error, "its %zu tokens and max_tokens of %u do not fit the context of %u", sample.given.count,
                sample.max_tokens, builder->context);
  PUSH(&builder->job->arena, builder->set->samples, sample);
  return true;
}

// A default prompt is shortened or left out where it does not suit the model.
static bool add_default_prompt(Builder *builder, const Prompt *prompt, Error *error) {
  if ((prompt->chat && !builder->processor->template_size) ||
      (prompt->raw && !builder->processor->has_tokenizer))
    return true;
  Sample sample;
  if (!encode_prompt(builder, prompt, &sample, error))
    return fail_within(error, "the default prompts cannot be used, so give verify.prompts");
  if (!sample.given.count || sample.given.count >= builder->context) return true;
  sample.max_tokens = smaller(sample.max_tokens, builder->context - (uint32_t)sample.given.count);
  PUSH(&builder->job->arena, builder->set->samples, sample);
  return true;
}

static bool add_default_prompts(Builder *builder, Error *error) {
  for (size_t i = 0; i < DEFAULT_PROMPT_COUNT; i++)
    if (!add_default_prompt(builder, &DEFAULT_PROMPTS[i], error)) return false;
  if (builder->set->samples.count) return true;
  for (size_t i = 0; i < ARBITRARY_PROMPTS; i++) {
    Tokens ids = arbitrary_ids(builder, smaller(ARBITRARY_PROMPT_TOKENS, builder->context / 2));
    if (!add_default_prompt(builder, &(Prompt){.tokens = ids, ARBITRARY_STEPS}, error)) return false;
  }
  return true;
}

// The text over and over, so that predicting its end draws on positions far back.
static void add_long_sample(Builder *builder, Tokens text, uint32_t length) {
  Arena *arena = &builder->job->arena;
  Sample sample = {.scored = smaller(LONG_SAMPLE_SCORED, length / 2), .decoded = true};
  processor_append_raw(arena, builder->processor, NULL, 0, &sample.given);
  if (length < LEAST_CONTEXT || sample.given.count >= length) return;
  for (size_t i = 0; sample.given.count < length; i++) PUSH(arena, sample.given, text.items[i % text.count]);
  PUSH(arena, builder->set->samples, sample);
}

static bool add_text(Builder *builder, const VerifySettings *settings, Error *error) {
  Arena *arena = &builder->job->arena;
  Tokens ids = {0};
  if (!settings->text && !builder->processor->has_tokenizer) {
    job_note(builder->job, "the model has no tokenizer, so arbitrary token ids stand in for the text");
    ids = arbitrary_ids(builder, ARBITRARY_TEXT_TOKENS);
  } else if (!processor_encode(arena, builder->processor, settings->text ? settings->text : DEFAULT_TEXT,
                               &ids, error)) {
    return fail_within(error, "verify.text");
  }
  if (settings->text && ids.count > settings->text_tokens)
    job_note(builder->job,
             arena_format(arena,
                          "the text has %zu tokens; reading a sample of them (verify.text_tokens is %u)",
                          ids.count, settings->text_tokens));
  Windows windows = processor_windows(arena, builder->processor, ids, smaller(WINDOW, builder->context),
                                      settings->text_tokens);
  if (!windows.count) return fail(error, "verify.text needs at least 2 tokens");
  for (const Tokens *window = windows.items; window < END_OF(windows); window++)
    PUSH(arena, builder->set->samples, (Sample){.given = *window, .scored = (uint32_t)window->count - 1});
  builder->set->short_count = builder->set->samples.count;
  add_long_sample(builder, ids, smaller(settings->context_tokens, builder->context));
  return true;
}

bool test_set_prepare(Job *job, const VerifySettings *settings, const TextProcessor *processor,
                      uint32_t context, uint32_t vocab_size, TestSet *set, Error *error) {
  if (context < LEAST_CONTEXT) return fail(error, "a context of %u is too short to verify", context);
  *set =
      (TestSet){.vocabulary = processor->has_tokenizer ? smaller(processor->tokenizer.token_count, vocab_size)
                                                       : vocab_size};
  Builder builder = {job, processor, context, set};
  for (size_t i = 0; i < settings->prompts.count; i++)
    if (!add_own_prompt(&builder, &settings->prompts.items[i], error))
      return fail_within(error, "prompt %zu of verify.prompts", i + 1);
  if (!settings->prompts.count && !add_default_prompts(&builder, error)) return false;
  set->prompt_count = set->samples.count;
  set->samples.items[0].decoded = true; // early positions have kernels of their own
  if (!add_text(&builder, settings, error)) return false;
  for (size_t i = 0; i < set->samples.count; i++) {
    const Sample *sample = &set->samples.items[i];
    set->context = larger(set->context, (uint32_t)sample->given.count + sample->max_tokens);
  }
  return true;
}

size_t test_set_batch_end(const TestSet *set, size_t first) {
  if (first >= set->short_count) return set->samples.count;
  size_t end = (first ? first : set->prompt_count) + BATCH_WINDOWS;
  return end < set->short_count ? end : set->short_count;
}

uint64_t test_set_hash(const TestSet *set, size_t first, size_t end) {
  uint64_t hash = set->vocabulary;
  for (const Sample *sample = set->samples.items + first; sample < set->samples.items + end; sample++) {
    hash = XXH3_64bits_withSeed(sample->given.items, sample->given.count * sizeof(uint32_t), hash);
    hash = XXH3_64bits_withSeed(&sample->max_tokens, sizeof sample->max_tokens, hash);
  }
  return hash;
}
