// The whole of `ingotc verify`.
#pragma once

#include "compiler/gates/device.h"
#include "compiler/recipe/recipe.h"

typedef struct {
  const char *pack;                             // NULL to simulate the recipe
  RecipeRequest request;                        // without an input, the saved reference stands for the source
  const char *text;                             // a path that replaces verify.text, or NULL
  const char *saved_reference, *save_reference; // paths, or NULL
  DeviceChoice choice;
  unsigned threads;
} VerifyOptions;

// Fills in the report. A gate that fails is not an error. If the error is that the pack itself broke down,
// the report says that it has not `passed`.
bool verify(Job *job, const VerifyOptions *options, json_t *report, Error *error);
