// Names for a recipe's local files that do not depend on where they lie: "<weights>/config.json" is in the
// folder that the key `weights` leads to.
#pragma once

#include "compiler/recipe/recipe.h"

typedef struct {
  const char *label, *folder;
} Place;

typedef LIST(Place) Places;

// For a recipe that came with a checkpoint: fails if a key that no flag gave leads out of its folder.
bool recipe_check_bounds(const Recipe *recipe, bool may_name_weights, Error *error);

// Once the recipe is open, they include the weights that no key names, such as an adapter's base.
Places recipe_places(const Recipe *recipe);

// The label of the nearest place that holds `path`, and the rest of the path: empty for the place itself.
const char *places_split(Arena *arena, Places places, const char *path, const char **rest);

// NULL if no place has the label.
const char *places_folder(Places places, const char *label);

// Both have such names in place of paths, and belong to the job. The first is what the recipe and the flags
// say. The second needs an open recipe, and fills in the defaults.
json_t *recipe_as_written(const Recipe *recipe);
json_t *recipe_as_resolved(const Recipe *recipe);
