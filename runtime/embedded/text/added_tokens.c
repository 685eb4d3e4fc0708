// The stage that picks out added tokens: leftmost first, and then longest.
#include "runtime/embedded/text/encoder.h"

const TextTrieNode *text_trie_child(const TextTrieNode *nodes, const TextTrieNode *parent, uint8_t byte) {
  if (!parent->child_count) return NULL;
  const TextTrieNode *child = nodes + parent->first_child;
  for (unsigned count = parent->child_count; count > 1; count -= count / 2)
    if (child[count / 2].byte <= byte) child += count / 2;
  return child->byte == byte ? child : NULL;
}

// The longest token that starts at `at`, or NULL. Only a word may reach past `limit`.
static const TextTrieNode *find_longest(const TextTokenizer *tokenizer, const TextAddedTokens *added,
                                        const TextPiece *piece, size_t at, size_t limit, size_t *end) {
  const TextTrieNode *longest = NULL;
  const TextTrieNode *node = added->nodes;
  while (node && at < piece->size) {
    node = text_trie_child(added->nodes, node, piece->bytes[at++]);
    if (node && node->id != TEXT_NO_TOKEN && (at <= limit || text_is_word(tokenizer, node->id))) {
      longest = node;
      *end = at;
    }
  }
  return longest;
}

static bool touches_word(const TextClassMap *classes, const TextPiece *piece, size_t begin, size_t end) {
  return (begin > 0 && text_class_before(classes, piece, &begin) == TEXT_CLASS_WORD) ||
         (end < piece->size && text_class_after(classes, piece, &end) == TEXT_CLASS_WORD);
}

static size_t skip_spaces_left(const TextClassMap *classes, const TextPiece *piece, size_t at, size_t limit) {
  size_t next = at;
  while (at > limit && text_class_before(classes, piece, &next) == TEXT_CLASS_SPACE) at = next;
  return at > limit ? at : limit;
}

static size_t skip_spaces_right(const TextClassMap *classes, const TextPiece *piece, size_t at) {
  size_t next = at;
  while (at < piece->size && text_class_after(classes, piece, &next) == TEXT_CLASS_SPACE) at = next;
  return at;
}

bool text_run_added_tokens(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece) {
  const TextClassMap *classes = &stage->added.classes;
  size_t done = 0;       // everything before this has become tokens
  size_t limit = 0;      // where plain text next begins
  size_t spaces_end = 0; // remembered, so that no run of spaces is walked twice
  for (size_t at = 0; at < piece->size;) {
    if (limit <= at) limit = text_next_plain(piece, at);
    size_t begin = at;
    size_t end = at + 1;
    const TextTrieNode *token = find_longest(encoder->tokenizer, &stage->added, piece, at, limit, &end);
    at = end;
    if (!token) continue;
    if ((token->options & TEXT_ADDED_SINGLE_WORD) && touches_word(classes, piece, begin, end)) continue;
    if (token->options & TEXT_ADDED_STRIP_LEFT) begin = skip_spaces_left(classes, piece, begin, done);
    if (token->options & TEXT_ADDED_STRIP_RIGHT) {
      if (spaces_end < end) spaces_end = skip_spaces_right(classes, piece, end);
      end = spaces_end;
    }
    if (begin >= end) continue; // white space that the token before it has already taken
    if (!text_feed(encoder, stage + 1, piece, done, begin) || !text_emit(encoder, token->id)) return false;
    done = end;
  }
  return text_feed(encoder, stage + 1, piece, done, piece->size);
}
