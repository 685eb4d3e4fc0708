// Builds a pack's metadata section.
#pragma once

#include "compiler/backend/model.h"
#include "compiler/template/assets.h"

// Nothing in it depends on where the recipe or the weights lie.
Bytes metadata_build(Arena *arena, const Recipe *recipe, const char *formats, const TextAssets *text);

void metadata_add_embedder(Bytes *section, const Model *model);
void metadata_add_text(Arena *arena, Bytes *section, const char *key, const char *text);

// For keys that the runtime passes over, in a section that it has checked. NULL if there is no such text.
const char *metadata_find_text(const void *section, size_t size, const char *key);
