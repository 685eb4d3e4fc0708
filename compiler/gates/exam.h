// The prompts and the text as token ids. The reference and the pack are given the same.
#pragma once

#include "compiler/gates/codec.h"
#include "compiler/gates/settings.h"

// A prompt, or a window of the text.
typedef struct {
  const char *label; // a prompt's text
  Tokens given;      // the prompt, or all of the window
  uint32_t max_tokens;
  bool must_stop;
} Passage;

typedef struct {
  LIST(Passage) passages; // the prompts come first
  size_t prompt_count;
  uint32_t vocabulary; // the ids that are judged: those up to the last token
  uint32_t context;    // the positions that the longest passage needs
} Exam;

// `context` and `vocab_size` are those of the pack.
bool exam_prepare(Job *job, const VerifySettings *settings, const Codec *codec, uint32_t context,
                  uint32_t vocab_size, Exam *exam, Error *error);
