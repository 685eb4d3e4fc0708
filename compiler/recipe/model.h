// The model's type and shape, from the checkpoint's config.json and the recipe's model_config. Either may
// fill in what the other leaves out; where both speak they must agree.
#pragma once

#include "compiler/recipe/recipe.h"

Field model_type_field(const Recipe *recipe);
bool read_model_type(Recipe *recipe, Error *error);

// Fills in the rest of `model`, and `window`.
bool read_model(Recipe *recipe, Error *error);

// The same from a config.json alone, for a model whose type is filled in.
bool read_shape(Arena *arena, Field file, ModelConfig *model, Error *error);
