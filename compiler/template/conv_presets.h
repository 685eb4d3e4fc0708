// The values of MLC's conversation templates.
#pragma once

#include "compiler/base/arena.h"

#include <jansson.h>

// Every key that a conv_template may have, with its default. The caller owns the result.
json_t *conv_defaults(void);

// What the named template changes in the defaults, or NULL if the name is unknown. The caller owns it.
json_t *conv_preset(const char *name);

// The known names, separated by commas.
const char *conv_preset_names(Arena *arena);
