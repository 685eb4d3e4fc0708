// Nothing in a request is dropped in silence. What a template has no place for goes into the messages' text.
#pragma once

#include "runtime/embedded/chat/prompt/survey.h"
#include "runtime/embedded/chat/reply/syntax.h"

// Returns the variables with the survey's gaps filled. It fails if a user's or an assistant's text is one.
Value gaps_fill(Vm *vm, const Syntax *syntax, Value variables, const Survey *survey);
