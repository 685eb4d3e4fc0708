// A question as a prompt, whose next token is the answer.
#pragma once

#include "ingot_chat.h"
#include "ingot_decide.h"

enum { MAX_OPTIONS = 255 };

// What the model answers to choose an option.
typedef struct {
  char letters[4];
  uint32_t token;
} Label;

// Renders the question, and fills in a label for each of its options.
ingot_status question_render(const ingot_pack *pack, const ingot_question *question, Label *labels,
                             ingot_prompt **prompt, ingot_error *error);
