#include "runtime/cli/interrupt.h"

#include <signal.h>
#include <stdatomic.h>

static ingot_session *_Atomic interruptible;

static void cancel_reply(int number) {
  (void)number;
  ingot_session_cancel(interruptible);
}

void cancel_on_interrupt(ingot_session *session) {
  static struct sigaction previous;
  // A second Ctrl-C ends the process, in case the GPU never answers.
  struct sigaction action = {.sa_handler = cancel_reply, .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};
  ingot_session *before = atomic_exchange(&interruptible, session);
  if (session) sigaction(SIGINT, &action, before ? NULL : &previous);
  if (!session && before) sigaction(SIGINT, &previous, NULL);
}
