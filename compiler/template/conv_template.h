// Lowers MLC's conv_template to the bytecode that Jinja compiles to.
#pragma once

#include "compiler/template/template.h"

// `given` is as in TemplateSource.
bool conv_template_compile(Arena *arena, json_t *given, const Tokenizer *tokenizer, ChatTemplate *result,
                           Error *error);
