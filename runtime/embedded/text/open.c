// Checks a tokenizer section, so that encoding can trust every index in it, and answers for its tokens.
#include "runtime/embedded/core/base.h"
#include "runtime/embedded/text/tokenizer.h"

// Reads words and arrays. After the first fault it yields only zeros and empty arrays.
typedef struct {
  const uint32_t *words;
  size_t left;
  bool sound;
} Reader;

static bool require(Reader *reader, bool condition) {
  if (!condition) reader->sound = false;
  return reader->sound;
}

static uint32_t read_word(Reader *reader) {
  if (!require(reader, reader->left > 0)) return 0;
  reader->left--;
  return *reader->words++;
}

static const void *read_array(Reader *reader, size_t item_size, uint32_t *count) {
  *count = read_word(reader);
  const void *items = reader->words;
  uint64_t words = ((uint64_t)*count * item_size + 3) / 4;
  if (require(reader, words <= reader->left)) {
    reader->words += words;
    reader->left -= (size_t)words;
  } else {
    *count = 0;
  }
  return items;
}

// Reads the bounds of each token's share of an array of `total` items.
static const uint32_t *read_offsets(Reader *reader, const TextTokenizer *tokenizer, uint32_t total) {
  uint32_t count;
  const uint32_t *offsets = read_array(reader, sizeof *offsets, &count);
  require(reader, count > 0 && count - 1 == tokenizer->token_count && offsets[count - 1] == total);
  for (uint32_t i = 1; i < count; i++) require(reader, offsets[i - 1] <= offsets[i]);
  return offsets;
}

static void read_class_map(Reader *reader, TextClassMap *map, uint32_t class_count) {
  map->runs = read_array(reader, sizeof *map->runs, &map->count);
  require(reader, map->count > 0);
  for (uint32_t i = 0; i < map->count; i++) require(reader, (map->runs[i] & TEXT_CLASS_MASK) < class_count);
}

// Returns the number of nodes.
static uint32_t read_trie(Reader *reader, uint32_t id_limit, const TextTrieNode **nodes) {
  uint32_t count;
  *nodes = read_array(reader, sizeof **nodes, &count);
  require(reader, count > 0);
  for (const TextTrieNode *node = *nodes; node < *nodes + count; node++) {
    require(reader, node->id == TEXT_NO_TOKEN || node->id < id_limit);
    require(reader, (uint64_t)node->first_child + node->child_count <= count);
  }
  return count;
}

static void read_added_tokens(Reader *reader, const TextTokenizer *tokenizer, TextAddedTokens *added) {
  read_class_map(reader, &added->classes, TEXT_ADDED_CLASS_COUNT);
  read_trie(reader, tokenizer->token_count, &added->nodes);
}

static void read_map(Reader *reader, TextMap *map) {
  read_class_map(reader, &map->classes, TEXT_MAP_CLASS_COUNT);
  uint32_t size;
  map->forms = read_array(reader, 1, &size);
  require(reader, !size || !map->forms[size - 1]);
  read_trie(reader, size, &map->nodes);
}

static void read_pieces(Reader *reader, const TextTokenizer *tokenizer, bool has_scores, TextPieces *pieces) {
  uint32_t count = read_trie(reader, tokenizer->token_count, &pieces->nodes);
  pieces->unknown_id = read_word(reader);
  require(reader, pieces->unknown_id < tokenizer->token_count);
  if (has_scores) {
    pieces->scores = read_array(reader, sizeof *pieces->scores, &count);
    require(reader, count > tokenizer->token_count);
  } else {
    pieces->inner_root = read_word(reader);
    pieces->longest_word = read_word(reader);
    require(reader, pieces->inner_root < count);
  }
}

static void read_split(Reader *reader, TextSplit *split) {
  split->rules = read_word(reader);
  split->columns = read_word(reader);
  if (!require(reader, split->rules <= TEXT_SPLIT_RULES && split->columns > 1)) return;
  read_class_map(reader, &split->classes, split->columns - 1);
  uint32_t count;
  split->transitions = read_array(reader, sizeof *split->transitions, &count);
  uint32_t states = count / split->columns;
  require(reader, states > TEXT_STATE_START);
  for (uint32_t i = 0; i < count; i++)
    require(reader, (uint32_t)(split->transitions[i] & TEXT_STATE_MASK) < states);
}

static void read_byte_pairs(Reader *reader, const TextTokenizer *tokenizer, TextPairs *pairs) {
  uint32_t count;
  pairs->byte_ids = read_array(reader, sizeof *pairs->byte_ids, &count);
  require(reader, count == 256);
  for (uint32_t i = 0; i < count; i++)
    require(reader, pairs->byte_ids[i] == TEXT_NO_TOKEN || pairs->byte_ids[i] < tokenizer->token_count);
  pairs->merges = read_array(reader, sizeof *pairs->merges, &count);
  for (uint32_t i = 0; i < count; i++) require(reader, pairs->merges[i].result < tokenizer->token_count);
  pairs->first_merge = read_offsets(reader, tokenizer, count);
  pairs->whole_words = read_array(reader, sizeof *pairs->whole_words, &pairs->whole_word_count);
  for (uint32_t i = 0; i < pairs->whole_word_count; i++)
    require(reader, pairs->whole_words[i] < tokenizer->token_count);
}

static void read_character_pairs(Reader *reader, const TextTokenizer *tokenizer, TextPairs *pairs) {
  read_byte_pairs(reader, tokenizer, pairs);
  pairs->characters = read_array(reader, sizeof *pairs->characters, &pairs->character_count);
  for (uint32_t i = 0; i < pairs->character_count; i++)
    require(reader, pairs->characters[i].id < tokenizer->token_count);
  pairs->unknown_id = read_word(reader);
  require(reader, pairs->unknown_id == TEXT_NO_TOKEN || pairs->unknown_id < tokenizer->token_count);
  pairs->fuses_unknown = read_word(reader);
}

static void read_literal(Reader *reader, TextLiteral *literal) {
  literal->bytes = read_array(reader, 1, &literal->size);
  require(reader, literal->size <= TEXT_MAX_LITERAL);
}

static void read_prefix(Reader *reader, TextPrefix *prefix) {
  prefix->rules = read_word(reader);
  require(reader, prefix->rules <= TEXT_PREFIX_RULES);
  read_literal(reader, &prefix->text);
}

static void read_replace(Reader *reader, TextReplace *replace) {
  read_literal(reader, &replace->from);
  require(reader, replace->from.size > 0);
  read_literal(reader, &replace->to);
}

static void read_compose(Reader *reader, TextCompose *compose) {
  read_class_map(reader, &compose->classes, TEXT_CLASS_MASK + 1);
  compose->decompositions =
      read_array(reader, sizeof *compose->decompositions, &compose->decomposition_count);
  compose->compositions = read_array(reader, sizeof *compose->compositions, &compose->composition_count);
}

static void read_vocabulary(Reader *reader, TextTokenizer *tokenizer) {
  uint32_t byte_count;
  tokenizer->token_flags = read_array(reader, 1, &tokenizer->token_count);
  tokenizer->token_bytes = read_array(reader, 1, &byte_count);
  tokenizer->token_offsets = read_offsets(reader, tokenizer, byte_count);
}

ingot_status text_open(TextTokenizer *tokenizer, const void *section, size_t size, ingot_error *error) {
  *tokenizer = (TextTokenizer){0};
  if ((uintptr_t)section % 4) return ingot_fail(error, INGOT_ERROR_PACK, "the tokenizer is misaligned");
  Reader reader = {section, size / 4, true};
  TextTokenizer opened = {0};
  read_vocabulary(&reader, &opened);
  uint32_t stage_count = read_word(&reader);
  if (!require(&reader, stage_count > 0 && stage_count <= TEXT_MAX_STAGES))
    return ingot_fail(error, INGOT_ERROR_PACK, "the tokenizer's vocabulary is damaged");

  for (uint32_t i = 0; i < stage_count; i++) {
    TextStage *stage = &opened.stages[i];
    uint32_t type = read_word(&reader);
    uint32_t word_count;
    const uint32_t *words = read_array(&reader, sizeof *words, &word_count);
    Reader body = {words, word_count, reader.sound};
    switch (type) {
    case TEXT_STAGE_ADDED_TOKENS: read_added_tokens(&body, &opened, &stage->added); break;
    case TEXT_STAGE_SPLIT: read_split(&body, &stage->split); break;
    case TEXT_STAGE_PREFIX_SPACE:
      stage->prefix = (TextPrefix){{(const uint8_t *)" ", 1}, TEXT_PREFIX_UNLESS_PRESENT};
      break;
    case TEXT_STAGE_BYTE_PAIRS: read_byte_pairs(&body, &opened, &stage->pairs); break;
    case TEXT_STAGE_PREFIX: read_prefix(&body, &stage->prefix); break;
    case TEXT_STAGE_REPLACE: read_replace(&body, &stage->replace); break;
    case TEXT_STAGE_COMPOSE: read_compose(&body, &stage->compose); break;
    case TEXT_STAGE_CHARACTER_PAIRS: read_character_pairs(&body, &opened, &stage->pairs); break;
    case TEXT_STAGE_MAP: read_map(&body, &stage->map); break;
    case TEXT_STAGE_WORD_PIECES:
    case TEXT_STAGE_UNIGRAM: read_pieces(&body, &opened, type == TEXT_STAGE_UNIGRAM, &stage->pieces); break;
    default:
      if (!body.sound) break;
      return ingot_fail(error, INGOT_ERROR_UNSUPPORTED,
                        "the tokenizer has a stage of type %u, which needs a newer runtime", type);
    }
    // Every stage but the last hands its pieces to the next.
    bool makes_ids = type == TEXT_STAGE_BYTE_PAIRS || type == TEXT_STAGE_CHARACTER_PAIRS ||
                     type == TEXT_STAGE_WORD_PIECES || type == TEXT_STAGE_UNIGRAM;
    if (!require(&body, makes_ids == (i == stage_count - 1)))
      return ingot_fail(error, INGOT_ERROR_PACK, "the tokenizer's stage %u is damaged", i);
    stage->type = (TextStageType)type;
  }
  *tokenizer = opened;
  return INGOT_OK;
}

const char *text_token_bytes(const TextTokenizer *tokenizer, uint32_t id, size_t *size) {
  *size = 0;
  if (id >= tokenizer->token_count) return "";
  *size = tokenizer->token_offsets[id + 1] - tokenizer->token_offsets[id];
  return tokenizer->token_bytes + tokenizer->token_offsets[id];
}

bool text_has_token(const TextTokenizer *tokenizer, uint32_t id) {
  return id < tokenizer->token_count && (tokenizer->token_flags[id] & TEXT_TOKEN_EXISTS);
}

bool text_is_special(const TextTokenizer *tokenizer, uint32_t id) {
  return id < tokenizer->token_count && (tokenizer->token_flags[id] & TEXT_TOKEN_SPECIAL);
}

bool text_is_control(const TextTokenizer *tokenizer, uint32_t id) {
  return id < tokenizer->token_count &&
         (tokenizer->token_flags[id] & (TEXT_TOKEN_ADDED | TEXT_TOKEN_SPECIAL));
}

bool text_is_padded(const TextTokenizer *tokenizer, uint32_t id) {
  return id < tokenizer->token_count && (tokenizer->token_flags[id] & TEXT_TOKEN_PADDED);
}

bool text_is_word(const TextTokenizer *tokenizer, uint32_t id) {
  return id < tokenizer->token_count && (tokenizer->token_flags[id] & TEXT_TOKEN_WORD);
}
