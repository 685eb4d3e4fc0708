// The tokenizer, template and stops that a source gives, for a pack's to be compared with.
#pragma once

#include "compiler/gates/reference.h"

// As the recipe has them, overrides included. What cannot be compiled is left out, since the pack may have
// been given something else in its place.
bool source_processor(Recipe *recipe, TextProcessor *processor, Error *error);

// Of the checkpoint alone: stops that a recipe adds are on trial. Where the pack does without a template or a
// tokenizer, the checkpoint's other files decide.
bool source_stops(Recipe *recipe, const TextProcessor *pack, Stops *stops, Error *error);
