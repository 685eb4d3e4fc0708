#include "compiler/gates/exam.h"

#include "compiler/base/numbers.h"
#include "compiler/gates/defaults.h"

enum { WINDOW = 512, LEAST_CONTEXT = 4 };
enum {
  ARBITRARY_PROMPTS = 4,
  ARBITRARY_PROMPT_TOKENS = 8,
  ARBITRARY_STEPS = 32,
  ARBITRARY_TEXT_TOKENS = 512
};

typedef struct {
  Job *job;
  const Codec *codec;
  uint32_t context;
  Exam *exam;
  uint64_t state;
} Builder;

// For a model that cannot read text: ids from all over the vocabulary, and always the same ones.
static Tokens arbitrary_ids(Builder *builder, uint32_t count) {
  Tokens ids = {0};
  while (ids.count < count) {
    builder->state = builder->state * 6364136223846793005U + 1442695040888963407U;
    PUSH(&builder->job->arena, ids, (uint32_t)(builder->state >> 33) % builder->exam->vocabulary);
  }
  return ids;
}

static bool encode_prompt(const Builder *builder, const Prompt *prompt, Passage *passage, Error *error) {
  Arena *arena = &builder->job->arena;
  *passage = (Passage){prompt->chat ? prompt->chat : prompt->raw, prompt->tokens, prompt->max_tokens,
                       prompt->must_stop};
  if (prompt->chat) return codec_encode_chat(arena, builder->codec, prompt->chat, &passage->given, error);
  if (prompt->raw) {
    codec_append_raw(arena, builder->codec, NULL, 0, &passage->given);
    return codec_encode(arena, builder->codec, prompt->raw, &passage->given, error);
  }
  passage->label = arena_format(arena, "%zu token ids", prompt->tokens.count);
  for (size_t i = 0; i < prompt->tokens.count; i++)
    if (prompt->tokens.items[i] >= builder->exam->vocabulary)
      return fail(error, "%u is not in the vocabulary of %u", prompt->tokens.items[i],
                  builder->exam->vocabulary);
  return true;
}

static bool add_own_prompt(Builder *builder, const Prompt *prompt, Error *error) {
  Passage passage;
  if (!encode_prompt(builder, prompt, &passage, error)) return false;
  if (!passage.given.count) return fail(error, "it has no tokens");
  if (passage.given.count + passage.max_tokens > builder->context)
    return fail(error, "its %zu tokens and max_tokens of %u do not fit the context of %u",
                passage.given.count, passage.max_tokens, builder->context);
  PUSH(&builder->job->arena, builder->exam->passages, passage);
  return true;
}

// A default prompt is shortened or left out where it does not suit the model.
static bool add_default_prompt(Builder *builder, const Prompt *prompt, Error *error) {
  if ((prompt->chat && !builder->codec->template_size) || (prompt->raw && !builder->codec->has_tokenizer))
    return true;
  Passage passage;
  if (!encode_prompt(builder, prompt, &passage, error))
    return fail_within(error, "the default prompts cannot be used, so give verify.prompts");
  if (!passage.given.count || passage.given.count >= builder->context) return true;
  passage.max_tokens = smaller(passage.max_tokens, builder->context - (uint32_t)passage.given.count);
  PUSH(&builder->job->arena, builder->exam->passages, passage);
  return true;
}

static bool add_default_prompts(Builder *builder, Error *error) {
  for (size_t i = 0; i < DEFAULT_PROMPT_COUNT; i++)
    if (!add_default_prompt(builder, &DEFAULT_PROMPTS[i], error)) return false;
  if (builder->exam->passages.count) return true;
  for (size_t i = 0; i < ARBITRARY_PROMPTS; i++) {
    Tokens ids = arbitrary_ids(builder, smaller(ARBITRARY_PROMPT_TOKENS, builder->context / 2));
    if (!add_default_prompt(builder, &(Prompt){.tokens = ids, ARBITRARY_STEPS}, error)) return false;
  }
  return true;
}

static bool add_text(Builder *builder, const VerifySettings *settings, Error *error) {
  Arena *arena = &builder->job->arena;
  Tokens ids = {0};
  if (!settings->text && !builder->codec->has_tokenizer) {
    job_note(builder->job, "the model has no tokenizer, so arbitrary token ids stand in for the text");
    ids = arbitrary_ids(builder, ARBITRARY_TEXT_TOKENS);
  } else if (!codec_encode(arena, builder->codec, settings->text ? settings->text : DEFAULT_TEXT, &ids,
                           error)) {
    return fail_within(error, "verify.text");
  }
  if (settings->text && ids.count > settings->text_tokens)
    job_note(builder->job,
             arena_format(arena,
                          "the text has %zu tokens; reading a sample of them (verify.text_tokens is %u)",
                          ids.count, settings->text_tokens));
  Windows windows =
      codec_windows(arena, builder->codec, ids, smaller(WINDOW, builder->context), settings->text_tokens);
  for (size_t i = 0; i < windows.count; i++)
    PUSH(arena, builder->exam->passages, (Passage){.given = windows.items[i]});
  return windows.count || fail(error, "verify.text needs at least 2 tokens");
}

bool exam_prepare(Job *job, const VerifySettings *settings, const Codec *codec, uint32_t context,
                  uint32_t vocab_size, Exam *exam, Error *error) {
  if (context < LEAST_CONTEXT) return fail(error, "a context of %u is too short to verify", context);
  *exam = (Exam){.vocabulary =
                     codec->has_tokenizer ? smaller(codec->tokenizer.token_count, vocab_size) : vocab_size};
  Builder builder = {job, codec, context, exam};
  for (size_t i = 0; i < settings->prompts.count; i++)
    if (!add_own_prompt(&builder, &settings->prompts.items[i], error))
      return fail_within(error, "prompt %zu of verify.prompts", i + 1);
  if (!settings->prompts.count && !add_default_prompts(&builder, error)) return false;
  exam->prompt_count = exam->passages.count;
  if (!add_text(&builder, settings, error)) return false;
  for (size_t i = 0; i < exam->passages.count; i++) {
    const Passage *passage = &exam->passages.items[i];
    exam->context = larger(exam->context, (uint32_t)passage->given.count + passage->max_tokens);
  }
  return true;
}
