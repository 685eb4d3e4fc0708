// The licence that a pack's weights come under.
#pragma once

#include "compiler/recipe/recipe.h"

// The recipe's `license`, or else what the model cards or a GGUF file state; or NULL.
bool license_find(Recipe *recipe, const char **license, Error *error);
