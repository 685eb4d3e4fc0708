// Texts on their way through an embedding model: their tokens, and then their vectors, pass by pass.
#pragma once

#include "ingot_embed.h"
#include "runtime/embedded/chat/reply/buffer.h"

typedef struct {
  const uint32_t *ids;
  size_t count;
} Ids;

typedef struct {
  Vm vm;
  ingot_error error; // the Vm's
  ingot_session *session;
  const ingot_pack *pack;
  uint32_t width, context;
  Value settings; // the pack's
  Ids before, between, after;

  bool truncates;
  const char *prompt;
  Ids query;

  ingot_embed_input *inputs;
  float *vectors;
  size_t count, done, running, token_count;
} Batch;

// Failures stay in the Vm. Finish that in any case, and do not move the batch before then.
void batch_open(Batch *batch, ingot_session *session, bool reranks);

// Takes all but the texts, of which it makes room for `count`. With `vectors` NULL, it makes room for those.
void batch_prepare(Batch *batch, const ingot_embed_request *request, size_t query_size, float *vectors);

void batch_add_text(Batch *batch, const char *text, size_t size);

// They go in as they are, with none of the tokenizer's own around them.
void batch_add_tokens(Batch *batch, Ids tokens);

// Starts a pass unless one is running, and takes its vectors if it has finished.
ingot_status batch_step(Batch *batch, bool wait, ingot_error *error);

// Passes on the Vm's failure, if any.
ingot_status batch_status(const Batch *batch, ingot_error *error);
