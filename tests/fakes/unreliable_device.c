// Preloaded in front of libingot. Files in the working folder steer it. With "slow", each step of a reply
// takes long, and leaves the file "slowed". With "lost", each fails as on a GPU that was reset. With
// "interrupted", Ctrl-C comes as a reply starts.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for RTLD_NEXT

#include "ingot.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static ingot_status misbehave(ingot_error *error) {
  if (access("slow", F_OK) == 0) {
    close(creat("slowed", 0600));
    usleep(200000);
  }
  if (access("lost", F_OK) != 0) return INGOT_OK;
  if (error) (void)snprintf(error->message, sizeof error->message, "the GPU fell off");
  return INGOT_ERROR_DEVICE_LOST;
}

ingot_status ingot_session_start(ingot_session *session, const ingot_request *request, ingot_error *error) {
  __typeof__(ingot_session_start) *real = dlsym(RTLD_NEXT, "ingot_session_start");
  if (access("interrupted", F_OK) == 0) (void)raise(SIGINT);
  return real(session, request, error);
}

ingot_status ingot_session_poll(ingot_session *session, bool wait, const ingot_event **event,
                                ingot_error *error) {
  __typeof__(ingot_session_poll) *real = dlsym(RTLD_NEXT, "ingot_session_poll");
  ingot_status status = misbehave(error);
  return status ? status : real(session, wait, event, error);
}

// A compiler may have put the library's own poll inside its ingot_generate.
ingot_status ingot_generate(ingot_session *session, const ingot_request *request,
                            bool (*receive)(void *user, const ingot_event *event), void *user,
                            ingot_error *error) {
  const ingot_event *event = NULL;
  ingot_status status = ingot_session_start(session, request, error);
  while (!status && (!event || event->type != INGOT_EVENT_DONE)) {
    status = ingot_session_poll(session, true, &event, error);
    if (!status && receive && !receive(user, event)) ingot_session_cancel(session);
  }
  return status;
}
