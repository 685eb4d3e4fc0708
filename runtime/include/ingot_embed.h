// Part of libingot_chat: turns texts into vectors with an embedding model, or scores them against a query
// with a reranker. docs/guide/embeddings.md is the guide.
#ifndef INGOT_EMBED_H
#define INGOT_EMBED_H

#include "ingot_chat.h"

#ifdef __cplusplus
extern "C" {
#endif

// Zero it, and set `size` to its sizeof. All text is UTF-8, and none of it can become a control token.
typedef struct {
  size_t size;
  const char *const *texts;
  size_t count;
  const size_t *text_sizes; // or NULL if each text ends in a NUL
  const char *query;        // a reranker needs one, and an embedding model takes none
  const char *prompt_name;  // of one of the pack's prompts, to put before each text; "" for none at all
  uint32_t dimensions;      // keeps only so many of each vector's first numbers; by default all
  bool truncate;            // cuts a text that is too long, which otherwise fails with INGOT_ERROR_CONTEXT
} ingot_embed_request;

// Stores a vector of the pack's `embedding_size`, or of `dimensions`, for each text in turn. A reranker's is
// one score. `token_count`, which may be NULL, gets the tokens that were read. It blocks.
INGOT_API ingot_status ingot_embed(ingot_session *session, const ingot_embed_request *request, float *vectors,
                                   size_t *token_count, ingot_error *error);

// The same as JSON: a request to /v1/embeddings, or to /v1/rerank, on its way to its response.
typedef struct ingot_embedding ingot_embedding;

typedef struct {
  size_t size;
  const char *json;
  size_t json_size;
  bool reranks;
  const char *model; // the response's "model"; by default the pack's name
} ingot_embedding_request;

// Checks the request and tokenizes its texts, without using the GPU. The session must outlive the embedding.
INGOT_API ingot_status ingot_embedding_create(ingot_session *session, const ingot_embedding_request *request,
                                              ingot_embedding **embedding, ingot_completion_error *error);

// Poll until `*json` is not NULL, and use the session for nothing else meanwhile. With `wait`, each poll runs
// one pass. The response ends in a NUL, and lasts until the embedding is freed.
INGOT_API ingot_status ingot_embedding_poll(ingot_embedding *embedding, bool wait, const char **json,
                                            ingot_error *error);

// Accepts NULL. It may come before the response, which cancels the rest.
INGOT_API void ingot_embedding_free(ingot_embedding *embedding);

#ifdef __cplusplus
}
#endif

#endif
