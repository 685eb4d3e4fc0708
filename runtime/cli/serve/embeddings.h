// The routes of embedding models and rerankers.
#pragma once

#include "runtime/cli/serve/server.h"

Answer post_embeddings(Server *server, Job *job);
Answer post_rerank(Server *server, Job *job);

// Runs a pass of one token, to see whether the device still works.
ingot_status try_embedding(ingot_session *session, ingot_error *error);
