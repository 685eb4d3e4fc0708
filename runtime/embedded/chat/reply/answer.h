// The grammar of an answer, which is what follows the reasoning: content in a given form, or tool calls.
#pragma once

#include "runtime/embedded/chat/grammar/grammar.h"
#include "runtime/embedded/chat/reply/settings.h"

#define NO_CALL_TOKEN UINT32_MAX

typedef struct {
  Grammar *grammar; // NULL if the request needs none
  Part answer;      // if the request is constrained
  Part opening;     // that after content_open, or the tag that opens reasoning
  Part calls;
  uint32_t call_token; // otherwise this token begins `calls`, for the sake of strict tools; or NO_CALL_TOKEN
  Part *arguments;     // for each tool, all from its arguments on
} AnswerGrammar;

// A schema that is malformed, or that nothing satisfies, is refused here. Free `grammar` even after a
// failure.
void answer_grammar_build(Vm *vm, const ingot_pack *pack, const Settings *settings, AnswerGrammar *result);

// The token with which the text is best begun, and its size: 0 if there is none.
uint32_t first_token_of(const ingot_pack *pack, const char *text, size_t *size);
