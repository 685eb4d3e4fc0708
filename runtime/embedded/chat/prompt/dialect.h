// Templates disagree about the form of a tool loop: one fails on null content, another writes calls only
// beside it, a third wants their arguments as text. The form that suits one is found by trial.
#pragma once

#include "runtime/embedded/chat/prompt/survey.h"

// Puts the variables into the form that loses the fewest calls, and returns its survey.
Survey dialect_choose(Vm *vm, Template template, Value *variables);
