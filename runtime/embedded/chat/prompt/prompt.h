// Runs the template, and tokenizes its output by origin.
#pragma once

#include "runtime/embedded/chat/template/vm.h"

// Copies a request from an app that may be older or newer than this library.
ingot_status chat_request_adopt(ingot_chat_request *request, const ingot_chat_request *given,
                                ingot_error *error);

// The body's synonyms have been resolved. NULL after a failure. It leaves no memory behind in `parent`.
// With `must_fit`, a prompt that is far too long for the context fails before it is all tokenized.
ingot_prompt *prompt_render(Vm *parent, const ingot_pack *pack, Value body, Value messages, bool must_fit);
