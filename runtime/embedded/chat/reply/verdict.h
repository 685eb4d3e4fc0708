// Holds a finished answer to what its request demands, since masks cannot enforce it all.
#pragma once

#include "runtime/embedded/chat/reply/parser.h"

// For a reply that has a grammar. Fails with INGOT_ERROR_REPLY and the first breach. A reply that was cut off
// says so by its finish reason, and is judged only if it could pass for whole.
ingot_status judge_answer(const Parser *parser, ingot_finish_reason reason, ingot_error *error);
