// The stages of a tokenizer, as checked views into its section.
#pragma once

#include "runtime/embedded/text/format.h"

typedef struct {
  const uint32_t *runs;
  uint32_t count;
} TextClassMap;

typedef struct {
  TextClassMap classes;
  const TextTrieNode *nodes; // the root comes first
} TextAddedTokens;

typedef struct {
  TextClassMap classes;
  const uint16_t *transitions; // a row for each state
  uint32_t columns;            // one for each class, then one for the end of the text
  uint32_t rules;
} TextSplit;

typedef struct {
  const uint32_t *byte_ids;
  const uint32_t *first_merge; // by left token
  const TextMerge *merges;
  const uint32_t *whole_words; // ids, in the order of their bytes
  uint32_t whole_word_count;

  // Only when pairs start from characters.
  const TextCharacter *characters;
  uint32_t character_count;
  uint32_t unknown_id;
  bool fuses_unknown;
} TextPairs;

typedef struct {
  const uint8_t *bytes;
  uint32_t size;
} TextLiteral;

typedef struct {
  TextLiteral text;
  uint32_t rules;
} TextPrefix;

typedef struct {
  TextLiteral from, to;
} TextReplace;

typedef struct {
  TextClassMap classes; // 0 for a starter; marks are put in the order of theirs
  const TextDecomposition *decompositions;
  const TextComposition *compositions;
  uint32_t decomposition_count, composition_count;
} TextCompose;

typedef struct {
  TextClassMap classes;
  const TextTrieNode *nodes; // their ids are offsets in `forms`
  const char *forms;         // each ends in a NUL
} TextMap;

// WordPiece's vocabulary, or Unigram's.
typedef struct {
  const TextTrieNode *nodes;
  uint32_t unknown_id;
  uint32_t inner_root;   // WordPiece: the node under which the pieces inside a word are
  uint32_t longest_word; // WordPiece: in characters
  const float *scores;   // Unigram: by id, and then that of an unknown character
} TextPieces;

typedef struct {
  TextStageType type;
  union {
    TextAddedTokens added;
    TextSplit split;
    TextPairs pairs;
    TextPrefix prefix;
    TextReplace replace;
    TextCompose compose;
    TextMap map;
    TextPieces pieces;
  };
} TextStage;
