// What `ingotc verify` asks when the recipe does not say. Changing these makes saved references stale.
#pragma once

#include "compiler/gates/settings.h"

enum { DEFAULT_PROMPT_COUNT = 7 };

extern const Prompt DEFAULT_PROMPTS[DEFAULT_PROMPT_COUNT];
extern const char DEFAULT_TEXT[];
