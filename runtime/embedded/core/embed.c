// A pass of an embedding model: whole texts, laid end to end.
#include "runtime/embedded/core/session.h"

#include <math.h>

static ingot_status check_session(const ingot_session *session, ingot_error *error) {
  if (!session->pack->info.embedding_size)
    return ingot_fail(error, INGOT_ERROR_UNSUPPORTED, "the pack generates text, and gives no embeddings");
  if (session->device_failure)
    return ingot_fail(error, session->device_failure, "the session's device failed earlier");
  return INGOT_OK;
}

static ingot_status drain(ingot_session *session, bool wait, ingot_error *error) {
  Run run;
  for (bool finished = true; session->queued && (wait || finished);)
    TRY(ingot_session_collect(session, wait, &finished, &run, error));
  return INGOT_OK;
}

static void lay_out(const ingot_embed_input *inputs, uint32_t count, PackTextRow *rows, uint32_t *tokens) {
  uint32_t row = 0;
  for (uint32_t text = 0; text < count; text++) {
    const ingot_embed_input *input = &inputs[text];
    uint16_t first = (uint16_t)row, end = (uint16_t)(row + input->count);
    rows[text].text_first = first;
    rows[text].text_end = end;
    for (size_t i = 0; i < input->count; i++, row++) {
      tokens[row] = input->tokens[i];
      rows[row].first = first;
      rows[row].last = (uint16_t)(end - 1);
      rows[row].segment = input->second_segment && i >= input->second_segment;
    }
  }
}

static ingot_status start_pass(ingot_session *session, const ingot_embed_input *inputs, uint32_t texts,
                               Job job, ingot_error *error) {
  uint32_t rows = job.work.rows;
  PackTextRow *table = ingot_allocate(&session->pack->info.allocator, rows, sizeof *table + sizeof(uint32_t));
  if (!table) return out_of_memory(error);
  uint32_t *tokens = (uint32_t *)(table + rows);
  lay_out(inputs, texts, table, tokens);
  ingot_session_write_step(session, 0, tokens, rows);
  ingot_runner_write(session->runner, &session->variant->fields[PACK_FIELD_TEXT_ROWS], table,
                     rows * sizeof *table);
  ingot_release(&session->pack->info.allocator, table);
  return ingot_session_run_job(session, (Run){RUN_FEED, job.work.program}, job, texts, error);
}

ingot_status ingot_session_rehearse_pass(ingot_session *session, uint32_t program, uint32_t length,
                                         double *profile, ingot_error *error) {
  session->embedded = 0;
  TRY(drain(session, true, error));
  uint32_t texts = smaller(session->model->programs[program].rows, PACK_MOST_TEXT_ROWS) / length;
  ingot_embed_input *inputs = ingot_allocate(&session->pack->info.allocator, texts, sizeof *inputs);
  if (!inputs) return out_of_memory(error);
  ingot_session_make_up_tokens(session, 0, length);
  for (uint32_t i = 0; i < texts; i++) inputs[i] = (ingot_embed_input){session->tokens, length};
  ingot_status status = start_pass(
      session, inputs, texts, (Job){{program, texts * length}, .is_sliced = true, .profile = profile}, error);
  ingot_release(&session->pack->info.allocator, inputs);
  return status ? status : drain(session, true, error);
}

ingot_status ingot_session_embed(ingot_session *session, const ingot_embed_input *inputs, size_t count,
                                 bool wait, size_t *taken, ingot_error *error) {
  if (!session || !inputs || !count || !taken)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "an argument is NULL, or there are no inputs");
  TRY(check_session(session, error));
  session->embedded = *taken = 0;
  TRY(drain(session, wait, error));
  if (session->queued) return INGOT_OK;
  uint32_t program, rows = 0, texts = 0;
  TRY(ingot_session_find_program(session, PACK_ROLE_EMBED, UINT32_MAX, 0, &program, error));
  uint32_t room = smaller(session->variant->programs[program].rows, PACK_MOST_TEXT_ROWS);
  for (; texts < count; rows += (uint32_t)inputs[texts++].count) {
    TRY(ingot_session_check_ids(session, inputs[texts].tokens, inputs[texts].count, error));
    if (inputs[texts].count > room - rows) break;
  }
  if (!texts) return ingot_damaged(error, "its passes are shorter than its context");
  TRY(ingot_session_find_program(session, PACK_ROLE_EMBED, rows, 0, &program, error));
  TRY(start_pass(session, inputs, texts, (Job){{program, rows}}, error));
  session->embedded = *taken = texts;
  return INGOT_OK;
}

ingot_status ingot_session_poll_embeddings(ingot_session *session, bool wait, const float **vectors,
                                           ingot_error *error) {
  if (!session || !vectors) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "an argument is NULL");
  *vectors = NULL;
  TRY(check_session(session, error));
  if (!session->embedded) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "no pass has been started");
  TRY(drain(session, wait, error));
  if (session->queued) return INGOT_OK;
  const float *values = ingot_runner_logits(session->runner);
  for (size_t i = 0; i < session->embedded * session->pack->info.embedding_size; i++) {
    if (isfinite(values[i])) continue;
    session->needs_zeroing = true;
    return ingot_fail(error, INGOT_ERROR_NOT_FINITE, "the model's output is not finite");
  }
  *vectors = values;
  return INGOT_OK;
}
