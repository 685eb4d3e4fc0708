// What an unquoted YAML scalar stands for.
#pragma once

#include <jansson.h>

// A new reference to null, a truth value, a decimal number or else the text, as in YAML 1.2.
json_t *scalar_value(const char *text);
