// Finds out how a model writes reasoning and tool calls, from how its template writes them.
// docs/reference/models.md has the keys.
#pragma once

#include "compiler/template/assets.h"
#include "compiler/template/template.h"

// Sets `assets->syntax_section` from the compiled template and the recipe's reply_syntax.
bool reply_syntax_compile(Recipe *recipe, TextAssets *assets, Error *error);

// A new object with what could be derived, which may be nothing. `stops` gains a token that ends a turn of
// calls.
json_t *reply_syntax_derive(Arena *arena, const Bytes *template_section, const Tokenizer *tokenizer,
                            ChatTemplate *stops);
