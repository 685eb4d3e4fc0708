// The normalizers that become a table of characters and their forms.
#pragma once

#include "compiler/tokenizer/tokenizer_builder.h"
#include "compiler/tokenizer/unicode.h"

// `decompositions` are Unicode's canonical ones.
void tokenizer_add_bert_normalizer(TokenizerBuilder *builder, json_t *normalizer,
                                   const TextDecomposition *decompositions, size_t decomposition_count);

// SentencePiece's character map.
bool tokenizer_add_precompiled(TokenizerBuilder *builder, json_t *normalizer);

// What BERT's pre-tokenizer isolates.
CharSet bert_punctuation_set(Arena *arena);
