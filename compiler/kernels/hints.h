// Ways to keep a driver's optimizer from moving loads that are early on purpose.
#pragma once

#include "compiler/kir/kir.h"

// A variable for words that are loaded one turn of a loop before their use. If its every value came straight
// from a load, drivers would merge those loads at the top of the loop, where they would no longer be early.
static inline Variable prefetch_variable(Value first_words) {
  return variable(bit_xor(first_words, in_register(0)));
}

// A zero that is not known until `value` is, which holds back any address that it is added to.
static inline Value zero_after(Value value) { return bit_and(bitcast(U32, part(value, 0)), in_register(0)); }
