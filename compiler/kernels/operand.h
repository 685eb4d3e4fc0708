// Activations in f16.
#pragma once

#include "compiler/kir/kir.h"

// Operands are the f16 inputs of matrix products. They are stored in tiles of 8 tokens by 64 columns, in the
// order in which a subgroup loads them. This is the u32x4 index of columns 8 * `run` to 8 * `run` + 7.
Value operand_index(uint32_t tiles, Value token, Value run);
Value operand_word_index(uint32_t tiles, Value token, Value pair);

// Between f32x4 and words of f16 pairs. `half` picks the first or second two of the words.
Value unpack_run(Value words, uint32_t half);
Value pack_quad(Value quad);
Value pack_run(Value low_quad, Value high_quad);
