// A session whose model says what a test tells it to, with a real pack and no device.
#pragma once

#include "ingot.h"

#include <jansson.h>

typedef struct {
  // Set by tests.
  uint32_t context;
  // What the model would say before it stops: token ids, or texts that each stand for one token. While a mask
  // forbids the next of them, it picks an allowed token at random.
  const json_t *wishes;
  uint32_t most_tokens; // in a reply, whatever its request says; or 0

  // Set by the session.
  ingot_request request;
  uint32_t masked_count;
} Script;

extern Script script;

ingot_session *scripted_session(const ingot_pack *pack);
void scripted_session_finish(void);
