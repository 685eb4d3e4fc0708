// What ends a reply. Fine-tunes often update one config and leave the others stale, so a pack stops on the
// union of them all; and a stale id can be an ordinary word, so each is checked against the tokenizer.
#pragma once

#include "compiler/template/assets.h"

void stops_add_from_template(Arena *arena, TextAssets *assets, const ChatTemplate *compiled);

// Whether a conv_template holds nothing but stops. It then adds to the checkpoint's template, and is not one.
bool stops_are_all_of(Field conv_template);

// Adds the end tokens of the tokenizer's configs, the model's configs and the recipe.
bool stops_gather(const Recipe *recipe, TextAssets *assets, Error *error);

// Refuses a list of stops that is too long, wherever it stands.
bool stops_check_lists(const Recipe *recipe, Error *error);
