// What `ingotc calibrate --bits` prints.
#pragma once

#include "compiler/calibration/sensitivity.h"

// Lines for a recipe: the ranking as comments, and then the formats.
void print_ranking(Arena *arena, const Ranking *ranking);

// Adds the same to a JSON object.
void describe_ranking(Arena *arena, const Ranking *ranking, json_t *object);
