#include "runtime/cli/interrupt.h"

#include <signal.h>
#include <stdatomic.h>

static ingot_session *_Atomic interruptible;
static atomic_bool was_interrupted;

static void cancel_reply(int number) {
  (void)number;
  was_interrupted = true;
  ingot_session_cancel(interruptible);
}

void cancel_on_interrupt(ingot_session *session) {
  static struct sigaction previous;
  // A second Ctrl-C ends the process, in case the GPU never answers.
  struct sigaction action = {.sa_handler = cancel_reply, .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};
  interruptible = session;
  was_interrupted = false;
  sigaction(SIGINT, session ? &action : &previous, session ? &previous : NULL);
}

void cancel_if_interrupted(void) {
  if (was_interrupted) ingot_session_cancel(interruptible);
}
