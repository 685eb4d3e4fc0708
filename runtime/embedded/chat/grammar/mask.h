// From the automaton's bytes to tokens. Any state will do, such as one reached through drafted tokens.
#pragma once

#include "runtime/embedded/chat/grammar/rules.h"

// A stop token stays in a state that is complete.
State state_after_token(Grammar *grammar, State state, uint32_t token);

// Sets the bit of each token that leads to a live state, and clears the others.
void mask_fill(Grammar *grammar, State state, uint32_t *allowed);
