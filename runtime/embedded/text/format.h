// The layout of a pack's tokenizer section. docs/internals/pack-format.md explains it.
#pragma once

#include <stdint.h>

#define TEXT_NO_TOKEN UINT32_MAX

enum { TEXT_MAX_STAGES = 16 };

enum {
  TEXT_TOKEN_EXISTS = 1,
  TEXT_TOKEN_ADDED = 2,
  TEXT_TOKEN_SPECIAL = 4,
  TEXT_TOKEN_PADDED = 8, // its first byte is a space that is left out at the start of a text
  TEXT_TOKEN_WORD = 16,  // added, but ordinary: plain text may hold it
};

typedef enum {
  TEXT_STAGE_ADDED_TOKENS = 1,
  TEXT_STAGE_SPLIT = 2,
  TEXT_STAGE_PREFIX_SPACE = 3,
  TEXT_STAGE_BYTE_PAIRS = 4,
  TEXT_STAGE_PREFIX = 5,
  TEXT_STAGE_REPLACE = 6,
  TEXT_STAGE_COMPOSE = 7,
  TEXT_STAGE_CHARACTER_PAIRS = 8,
  TEXT_STAGE_MAP = 9,
  TEXT_STAGE_WORD_PIECES = 10,
  TEXT_STAGE_UNIGRAM = 11,
} TextStageType;

// A class map sorts characters into classes. Each entry starts a run: first code point << 8 | class.
enum { TEXT_CLASS_BITS = 8, TEXT_CLASS_MASK = 0xff };

// A node of a trie. Its children lie side by side, in the order of their bytes.
typedef struct {
  uint32_t id; // of the token that ends here, or TEXT_NO_TOKEN
  uint32_t first_child;
  uint16_t child_count;
  uint8_t byte; // leads here from the parent
  uint8_t options;
} TextTrieNode;

enum { TEXT_ADDED_STRIP_LEFT = 1, TEXT_ADDED_STRIP_RIGHT = 2, TEXT_ADDED_SINGLE_WORD = 4 };

// The classes of an added-tokens stage.
enum { TEXT_CLASS_OTHER, TEXT_CLASS_SPACE, TEXT_CLASS_WORD, TEXT_ADDED_CLASS_COUNT };

// A split's automaton. A transition is the next state, plus TEXT_MATCH_ENDS if a match ends just before
// the character that was read.
enum { TEXT_STATE_DEAD = 0, TEXT_STATE_START = 1, TEXT_STATE_MASK = 0x7fff, TEXT_MATCH_ENDS = 0x8000 };

// A split sees its text as spans: matches, and the gaps between them. These rules turn spans into pieces.
enum {
  TEXT_DROP_GAP = 1,
  TEXT_DROP_MATCH = 2,
  TEXT_JOIN_GAP_MATCH = 4,
  TEXT_JOIN_MATCH_GAP = 8,
  TEXT_JOIN_MATCH_MATCH = 16,
  TEXT_SPLIT_RULES = 31,
};

// One merge of byte-pair encoding. The left token is implied by its place in the table.
typedef struct {
  uint32_t right, rank, result;
} TextMerge;

// The token that a character starts as.
typedef struct {
  uint32_t code, id;
} TextCharacter;

// When a prefix stage leaves a piece as it is.
enum { TEXT_PREFIX_UNLESS_PRESENT = 1, TEXT_PREFIX_FIRST_ONLY = 2, TEXT_PREFIX_RULES = 3 };

enum { TEXT_MAX_LITERAL = 16 }; // bytes of a prefix, or of either side of a replacement

enum { TEXT_MAX_PARTS = 4 };

// A character's full canonical decomposition. Zeros fill the parts that it does not need.
typedef struct {
  uint32_t code, parts[TEXT_MAX_PARTS];
} TextDecomposition;

typedef struct {
  uint32_t second, first, result;
} TextComposition;

// The classes of a map stage.
enum {
  TEXT_MAP_OTHER,
  TEXT_MAP_CONTROL,  // takes no marks
  TEXT_MAP_MARK,     // joins the character before it in a cluster
  TEXT_MAP_ISOLATED, // gets a space on each side
  TEXT_MAP_DROPPED,
  TEXT_MAP_CLASS_COUNT
};

enum { TEXT_MAX_CLUSTER = 5 }; // bytes of a cluster that is looked up whole
