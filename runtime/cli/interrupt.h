// What Ctrl-C does during a reply.
#pragma once

#include "ingot.h"

// Until it is called with NULL, Ctrl-C cancels this session's reply and does not end the process.
void cancel_on_interrupt(ingot_session *session);

// Starting a reply forgets a cancellation, so this follows a start that Ctrl-C may have come during.
void cancel_if_interrupted(void);
