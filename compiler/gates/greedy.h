// Greedy replies from the interpreter.
#pragma once

#include "compiler/gates/prediction.h"
#include "compiler/gates/test_set.h"
#include "compiler/interpreter/interpreter.h"

typedef struct {
  Tokens tokens;                // a stop token included
  LIST(Prediction) predictions; // one before each token
  const uint16_t **rows;        // of a text, by token: what logits_pack gave, or NULL
} Reply;

// Continues all the prompts side by side, since each step reads the whole model.
bool greedy_replies(Job *job, const Interpreter *interpreter, const Sample *prompts, size_t count,
                    uint32_t vocabulary, Tokens stop_ids, Reply *replies, Error *error);
