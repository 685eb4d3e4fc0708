// Finds out which parts of a request a template leaves out, by running it with a label in place of each.
#pragma once

#include "runtime/embedded/chat/template/messages.h"

// A pack's compiled template.
typedef struct {
  const void *section;
  size_t size;
} Template;

// Whether each part is left out.
typedef struct {
  bool text, name, calls;
} MessageGaps;

typedef struct {
  bool renders;    // if not, the rest means nothing
  bool shows_text; // of any message
  uint32_t length; // of the output
  uint32_t lost_calls;
  bool lost_tools, lost_documents;
  MessageGaps *messages;
} Survey;

Survey survey_take(Vm *vm, Template template, Value variables);

// The output, in `trial`, which it starts as a fork. If the template refuses, that is no failure of `vm`'s.
// Finish `trial` afterwards.
Value template_try_in(Vm *vm, Vm *trial, Template template, Value variables);
