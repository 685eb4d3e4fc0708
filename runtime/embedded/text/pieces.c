// The last stages that cut a word into the pieces of a trie: WordPiece and Unigram.
#include "runtime/embedded/text/encoder.h"

// A walk down the trie, along a word.
typedef struct {
  const TextTrieNode *node;
  size_t at;
} Walk;

// Goes on to the next longer piece, if there is one. Plain text reaches no special token.
static bool next_piece(const TextEncoder *encoder, const TextPieces *pieces, const TextPiece *word,
                       Walk *walk) {
  while (walk->at < word->size &&
         (walk->node = text_trie_child(pieces->nodes, walk->node, word->bytes[walk->at++])))
    if (walk->node->id != TEXT_NO_TOKEN &&
        !(text_is_special(encoder->tokenizer, walk->node->id) && text_is_plain(word, walk->at - 1, walk->at)))
      return true;
  return false;
}

// Takes the longest piece each time. A word in which that fails is unknown as a whole.
bool text_run_word_pieces(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece) {
  const TextPieces *pieces = &stage->pieces;
  size_t characters = 0, count_before = encoder->tokens->count, at = 0;
  for (size_t i = 0; i < piece->size; i++) characters += !utf8_is_continuation(piece->bytes[i]);
  while (at < piece->size && characters <= pieces->longest_word) {
    Walk walk = {pieces->nodes + (at ? pieces->inner_root : 0), at}, longest = {0};
    while (next_piece(encoder, pieces, piece, &walk)) longest = walk;
    if (!longest.node) break;
    if (!text_emit(encoder, longest.node->id)) return false;
    at = longest.at;
  }
  if (at == piece->size) return true;
  encoder->tokens->count = count_before;
  return text_emit(encoder, pieces->unknown_id);
}

// The best way to a place in the word, by its last piece.
typedef struct {
  double score;
  uint32_t id, start;
} Path;

static void offer(Path *paths, size_t start, size_t end, uint32_t id, float score) {
  Path path = {paths[start].score + score, id, (uint32_t)start};
  if (paths[end].id == TEXT_NO_TOKEN || path.score > paths[end].score) paths[end] = path;
}

static void reverse(uint32_t *ids, size_t first, size_t end) {
  for (; first + 1 < end; first++, end--) {
    uint32_t id = ids[first];
    ids[first] = ids[end - 1];
    ids[end - 1] = id;
  }
}

// Takes the pieces with the best sum of scores. Unknown characters in a row make one token.
bool text_run_unigram(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece) {
  const TextPieces *pieces = &stage->pieces;
  Path *paths = text_scratch(encoder, stage, piece->size + 1, sizeof *paths);
  if (!paths) return false;
  for (size_t i = 0; i <= piece->size; i++) paths[i] = (Path){0, TEXT_NO_TOKEN};
  for (size_t start = 0, next = 0; start < piece->size; start = next) {
    text_read_character(piece, &next);
    bool is_known = false;
    for (Walk walk = {pieces->nodes, start}; next_piece(encoder, pieces, piece, &walk);) {
      offer(paths, start, walk.at, walk.node->id, pieces->scores[walk.node->id]);
      is_known |= walk.at == next;
    }
    if (!is_known)
      offer(paths, start, next, pieces->unknown_id, pieces->scores[encoder->tokenizer->token_count]);
  }
  size_t first = encoder->tokens->count;
  uint32_t later = TEXT_NO_TOKEN;
  for (size_t at = piece->size; at; later = paths[at].id, at = paths[at].start)
    if ((paths[at].id != pieces->unknown_id || later != pieces->unknown_id) &&
        !text_emit(encoder, paths[at].id))
      return false;
  reverse(encoder->tokens->ids, first, encoder->tokens->count);
  return true;
}
