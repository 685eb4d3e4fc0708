// "continue_final_message": the prompt ends inside the last message, and the reply goes on from there.
#pragma once

#include "runtime/embedded/chat/prompt/survey.h"

// "content" or "reasoning_content"; NULL if the request continues nothing.
const char *continued_field(Vm *vm, Value body);

// Runs the template, and cuts its output at the end of that field of the last message.
Value continuation_render(Vm *vm, Template template, Value variables, const char *field);
