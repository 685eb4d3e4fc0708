// The exports that embed texts, or rerank them.
#include "runtime/web/host.h"

#include "ingot_embed.h"

ingot_status EXPORT(create_embedding)(const char *json, size_t size, bool reranks) {
  ingot_embedding *embedding;
  ingot_completion_error error;
  ingot_status status = ingot_embedding_create(
      engine.session, &(ingot_embedding_request){sizeof(ingot_embedding_request), json, size, reranks},
      &embedding, &error);
  if (status) engine.error = error.cause;
  if (*error.param) put_string("param", error.param);
  host_number("embedding", (double)(uintptr_t)embedding);
  return status;
}

ingot_status EXPORT(poll_embedding)(ingot_embedding *embedding) {
  const char *json;
  TRY(ingot_embedding_poll(embedding, false, &json, &engine.error));
  if (json) put_string("json", json);
  return INGOT_OK;
}

ingot_status EXPORT(free_embedding)(ingot_embedding *embedding) {
  ingot_embedding_free(embedding);
  return INGOT_OK;
}
