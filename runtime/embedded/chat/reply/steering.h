// Decides which tokens may come next: it ends reasoning that has spent its budget, and keeps the answer to
// its grammar. All other tokens are free, and so come at full speed.
#pragma once

#include "runtime/embedded/chat/reply/answer.h"
#include "runtime/embedded/chat/reply/parser.h"

// Set the first four members and zero the rest.
typedef struct {
  const ingot_pack *pack;
  ingot_session *session;
  const Parser *parser; // which has dealt with every token so far
  const AnswerGrammar *answer;

  const char *forced; // what is left of the text that closes the reasoning; NULL until it is due
  int64_t reasoning_tokens;
  bool is_matching;
  uint32_t calls_seen; // while it was not
  bool has_stopped;    // it cancelled the session, since the answer is whole and the pack has no stop token
} Steering;

ingot_mask_function steer;
