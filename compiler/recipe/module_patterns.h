// PEFT's rank_pattern and alpha_pattern: values by regular expressions over the ends of modules' names.
#pragma once

#include "compiler/document/document.h"

// Gives each of `count` modules the value of the first key that matches it. `values` must start zeroed.
bool match_module_patterns(Field patterns, const char *const *modules, size_t count, Field *values,
                           Error *error);
