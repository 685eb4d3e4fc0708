// The prompts and the text as token ids. The reference and the pack are given the same.
#pragma once

#include "compiler/gates/processor.h"
#include "compiler/gates/settings.h"

// A prompt, or a window of the text.
typedef struct {
  const char *label; // a prompt's text
  Tokens given;      // the prompt, or all of the window
  uint32_t max_tokens;
  bool must_stop;
} Sample;

typedef struct {
  LIST(Sample) samples; // the prompts come first
  size_t prompt_count;
  uint32_t vocabulary; // the ids that are judged: those up to the last token
  uint32_t context;    // the positions that the longest sample needs
} TestSet;

// `context` and `vocab_size` are those of the pack.
bool test_set_prepare(Job *job, const VerifySettings *settings, const TextProcessor *processor,
                      uint32_t context, uint32_t vocab_size, TestSet *set, Error *error);
