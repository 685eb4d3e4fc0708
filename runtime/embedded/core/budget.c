// Lets an app ration a session's use of the GPU.
#include "runtime/embedded/core/session.h"

ingot_status ingot_session_set_budget(ingot_session *session, double seconds, ingot_error *error) {
  if (!session) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "the session is NULL");
  if (!(seconds >= 0 && seconds <= 1)) // a longer slice could meet the GPU's watchdog
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "a budget is from 0 to 1 second, not %g", seconds);
  if (seconds > 0) TRY(ingot_session_need_timestamps(session, error));
  session->pacer.budget = seconds;
  return INGOT_OK;
}

ingot_status ingot_session_step(ingot_session *session, ingot_error *error) {
  if (!session) return ingot_fail(error, INGOT_ERROR_ARGUMENT, "the session is NULL");
  if (session->device_failure)
    return ingot_fail(error, session->device_failure, "the session's device failed earlier");
  session->device_failure = ingot_pacer_step(&session->pacer, error);
  if (session->device_failure) ingot_session_end_reply(session);
  return session->device_failure;
}
