// The two calls that run a session without sampling from it: scoring and profiling.
#include "runtime/embedded/core/session.h"

#include <math.h>

static ingot_status copy_logits(ingot_session *session, float *logits, size_t count, ingot_error *error) {
  memcpy(logits, ingot_runner_logits(session->runner), count * sizeof *logits);
  for (size_t i = 0; i < count; i++) {
    if (isfinite(logits[i])) continue;
    session->needs_zeroing = true;
    return ingot_fail(error, INGOT_ERROR_NOT_FINITE, "the model's logits are not finite before position %u",
                      session->cached);
  }
  return INGOT_OK;
}

ingot_status ingot_session_score(ingot_session *session, const uint32_t *tokens, size_t count, size_t rows,
                                 float *logits, ingot_error *error) {
  if (!session) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "the session is NULL");
  TRY(ingot_session_check_tokens(session, tokens, count, error));
  if (rows > count)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "cannot score %zu rows of %zu tokens", rows, count);
  if (rows && !session->model->info.score_rows)
    return ingot_fail(error, INGOT_ERROR_UNSUPPORTED, "variant %s cannot score", session->variant->info.name);
  uint32_t first = (uint32_t)(count - rows);
  ingot_session_end_reply(session);
  if (session->batch) TRY(session->choose_slot(session, &(Prefix){tokens, first}, (uint32_t)count, error));
  ingot_session_set_tokens(session, tokens, (uint32_t)count, first, 0);

  size_t vocabulary = session->pack->info.vocabulary_size;
  while (session->cached < count) {
    uint32_t start = session->cached;
    uint32_t fed;
    TRY(ingot_session_drain(session, ingot_pacer_is_timing(&session->pacer) ? 0 : RUNNER_QUEUE_LIMIT - 1,
                            error));
    if (start < first) {
      TRY(ingot_session_feed(session, PACK_ROLE_PREFILL, first, false, &fed, error));
      continue;
    }
    TRY(ingot_session_feed(session, PACK_ROLE_SCORE, (uint32_t)count, logits != NULL, &fed, error));
    Run run = session->queue[session->queued - 1];
    TRY(ingot_session_drain(session, 0, error));
    TRY(ingot_session_check_score(session, &run, error));
    if (logits && session->cached == run.end)
      TRY(copy_logits(session, logits + (start - first) * vocabulary, fed * vocabulary, error));
  }
  return ingot_session_drain(session, 0, error);
}

void ingot_session_make_up_tokens(ingot_session *session, uint32_t first, uint32_t end) {
  for (uint32_t i = first; i < end; i++)
    session->tokens[i] = (uint32_t)(i * UINT64_C(7919) % session->pack->info.vocabulary_size);
}

ingot_status ingot_session_rehearse(ingot_session *session, Job job, ingot_error *error) {
  uint32_t rows = job.work.rows, position = job.work.position;
  ingot_session_reset(session);
  TRY(ingot_session_drain(session, 0, error));
  ingot_session_make_up_tokens(session, position, position + rows);
  session->cached = position;
  ingot_session_write_input(session, rows);
  ingot_sampler_send(&session->sampler, session->runner, session->variant->fields, NULL, 0, 0);
  ingot_sampler_send_bans(&session->sampler, session->runner, session->variant->fields);
  ingot_session_reset(session);
  session->needs_zeroing |= !can_rewind(session->model);
  TRY(ingot_session_run_job(session, (Run){RUN_ABANDONED, job.work.program}, job, 0, error));
  return ingot_session_drain(session, 0, error);
}

ingot_status ingot_session_profile(ingot_session *session, size_t program, uint32_t position,
                                   void (*visit)(void *user, const ingot_dispatch_info *dispatch), void *user,
                                   ingot_error *error) {
  if (!session || !visit) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "an argument is NULL");
  if (session->device_failure)
    return ingot_fail(error, session->device_failure, "the session's device failed earlier");
  const Variant *variant = session->variant;
  uint32_t index = ingot_find_listed_program(session->model, program);
  if (index == variant->program_count)
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "there is no program %zu", program);
  const PackProgram *chosen = &variant->programs[index];
  bool embeds = variant->embedding_size;
  uint32_t most_rows = session->model->programs[index].rows;
  uint32_t limit = embeds ? smaller(most_rows, PACK_MOST_TEXT_ROWS) : chosen->position_limit;
  if (position >= session->info.context || (limit && position >= limit))
    return ingot_fail(error, INGOT_ERROR_CONTEXT, "program %s cannot run at position %u",
                      variant->bytes + chosen->name, position);

  TRY(ingot_session_need_timestamps(session, error));
  double *seconds = ingot_allocate(&session->pack->info.allocator, chosen->step_count, sizeof *seconds);
  if (!seconds) return out_of_memory(error);
  uint32_t rows = chosen->role == PACK_ROLE_DRAFT ? 1 : smaller(most_rows, session->info.context - position);
  ingot_status status =
      embeds ? ingot_session_rehearse_pass(session, index, position + 1, seconds, error)
             : ingot_session_rehearse(
                   session, (Job){{index, rows, position}, .is_sliced = true, .profile = seconds}, error);
  for (uint32_t i = 0; status == INGOT_OK && i < chosen->step_count; i++) {
    const PackStep *step = &variant->steps[chosen->first_step + i];
    // An attention's fixed cost is that of its rows seeing each other, which different texts do not.
    float flops = embeds && step->flops_per_position > 0 ? step->flops_per_position : step->flops;
    visit(user, &(ingot_dispatch_info){
                    .size = sizeof(ingot_dispatch_info),
                    .kernel = variant->bytes + variant->kernels[step->kernel].name,
                    .seconds = seconds[i],
                    .bytes = step->bytes + (double)step->bytes_per_position * position,
                    .flops = flops + (double)step->flops_per_position * position,
                });
  }
  ingot_release(&session->pack->info.allocator, seconds);
  return status;
}
