// The two exceptions to the rule that the system's text may hold control tokens, and no other message's may.
#pragma once

#include "runtime/embedded/chat/prompt/survey.h"
#include "runtime/embedded/chat/reply/syntax.h"

// Marks prepared messages in place. The system cannot end its turn or begin another, since apps paste others'
// text there; and the tags around the reasoning that an assistant's content opens with stay tags.
void trust_adjust(Vm *vm, const ingot_pack *pack, Template template, const Syntax *syntax, Value variables);

// Where an assistant's content has those tags, or -1.
typedef struct {
  int64_t open, close;
} ReasoningTags;

ReasoningTags find_reasoning_tags(Vm *vm, const Syntax *syntax, Value content);
