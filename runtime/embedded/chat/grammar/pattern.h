// Regular expressions, as the insides of JSON strings.
#pragma once

#include "runtime/embedded/chat/grammar/rules.h"

// Any text in which a well-formed pattern finds a match, between two of `quote`. `end` is from part_open_end.
// Word boundaries, lookbehinds and lookaheads that are repeated or too costly rule nothing out, and a
// backreference allows all that its group does.
Part pattern_part(Grammar *grammar, Value pattern, const char *quote, Part end);
