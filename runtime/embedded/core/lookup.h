// Prompt look-up: guesses that a text goes on as it did the last time that it ended the same way.
#pragma once

#include "runtime/embedded/core/support.h"

enum { LOOKUP_SHORTEST = 2, LOOKUP_LONGEST = 8 }; // longer matches count as that long

typedef struct {
  uint32_t *places; // by a hash of some tokens, the position after their latest use
  uint32_t place_count;
  uint32_t indexed;
  uint32_t source, length; // the guess is the token at `source`, after a match of `length`; 0 for none
  float hit_rates[LOOKUP_LONGEST + 1]; // of guesses, by their length
} Lookup;

// Starts on a new text. The hit rates carry over.
ingot_status ingot_lookup_begin(Lookup *lookup, const ingot_allocator *allocator, uint32_t context,
                                ingot_error *error);

// Reads what is new of the text, in constant time for each token. It scores the last guess and makes the
// next.
void ingot_lookup_extend(Lookup *lookup, const uint32_t *tokens, uint32_t count);

// The tokens that a round with this many drafts can be expected to yield.
float ingot_lookup_promise(const Lookup *lookup, uint32_t drafts);
