// A proxy: a cut-down model of the recipe's shape, with made-up weights, for candidates to run on.
#pragma once

#include "compiler/backend/model.h"
#include "compiler/recipe/recipe.h"

// Zero-initialize to start, and do not move it once it is made.
typedef struct {
  Recipe recipe; // a copy, with the shape and lengths cut down
  Model model;
  unsigned threads;
  uint8_t *weights; // the pack's section, which is encoded only once
  uint32_t *tokens; // a whole context of them
  float *expected;  // the portable variant's logits
} Proxy;

// With the whole vocabulary it has one layer. Otherwise it has enough of them to overflow a GPU's caches.
bool proxy_make(const Recipe *recipe, bool whole_vocabulary, unsigned threads, Proxy *proxy, Error *error);

// Writes a pack of these variant sections to a temporary file, which the caller removes. NULL on failure.
const char *proxy_write_pack(const Proxy *proxy, const Bytes *variants, size_t count, Error *error);
