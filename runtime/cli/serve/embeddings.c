#include "runtime/cli/serve/embeddings.h"

#include "ingot_embed.h"
#include "runtime/embedded/core/base.h"

static Answer answer(Server *server, Job *job, bool reranks) {
  const Request *given = job_request(job);
  ingot_embedding_request request = {sizeof request, given->body ? given->body : "", given->body_size,
                                     reranks, server->name};
  ingot_embedding *embedding;
  ingot_completion_error error;
  ingot_status status = ingot_embedding_create(server->session, &request, &embedding, &error);
  const char *json = NULL;
  while (!status && !json)
    status = job_is_cancelled(job)
                 ? ingot_fail(&error.cause, INGOT_ERROR_CANCELLED, "the request was cancelled")
                 : ingot_embedding_poll(embedding, true, &json, &error.cause);
  Answer result = status ? answer_failure(status, &error.cause, error.param) : answer_text(json);
  ingot_embedding_free(embedding);
  return result;
}

Answer post_embeddings(Server *server, Job *job) { return answer(server, job, false); }
Answer post_rerank(Server *server, Job *job) { return answer(server, job, true); }

ingot_status try_embedding(ingot_session *session, ingot_error *error) {
  TRY(ingot_session_embed(session, &(ingot_embed_input){&(uint32_t){0}, 1}, 1, true, &(size_t){0}, error));
  return ingot_session_poll_embeddings(session, true, &(const float *){NULL}, error);
}
