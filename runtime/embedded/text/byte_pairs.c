// The last stage: byte-pair encoding of one word, which starts as its bytes or as its characters. A heap of
// candidate merges keeps long words O(n log n).
#include "runtime/embedded/text/encoder.h"

#include <string.h>

#define NONE UINT32_MAX

// A token of the word, in a linked list.
typedef struct {
  uint32_t id, previous, next;
  uint32_t merge; // the one that would join it to the next, or NONE
} Symbol;

typedef struct {
  const TextPairs *pairs;
  const uint8_t *token_flags;
  bool is_plain;
  Symbol *symbols;
  uint32_t count;
  uint64_t *heap; // rank << 32 | left symbol: the lowest rank merges first, and then the leftmost
  size_t heap_size;
} Word;

// A word starts with under one candidate a byte, and each merge takes one and adds at most two.
enum { HEAP_ENTRIES_PER_BYTE = 2 };

static void heap_push(Word *word, uint64_t entry) {
  size_t hole = word->heap_size++;
  for (; hole > 0 && word->heap[(hole - 1) / 2] > entry; hole = (hole - 1) / 2)
    word->heap[hole] = word->heap[(hole - 1) / 2];
  word->heap[hole] = entry;
}

static uint64_t heap_pop(Word *word) {
  uint64_t least = word->heap[0];
  uint64_t last = word->heap[--word->heap_size];
  size_t hole = 0;
  for (size_t child = 1; child < word->heap_size; child = hole * 2 + 1) {
    if (child + 1 < word->heap_size && word->heap[child + 1] < word->heap[child]) child++;
    if (last <= word->heap[child]) break;
    word->heap[hole] = word->heap[child];
    hole = child;
  }
  word->heap[hole] = last;
  return least;
}

static uint32_t find_merge(const TextPairs *pairs, uint32_t left, uint32_t right) {
  uint32_t index = pairs->first_merge[left];
  uint32_t count = pairs->first_merge[left + 1] - index;
  if (!count) return NONE;
  for (; count > 1; count -= count / 2)
    if (pairs->merges[index + count / 2].right <= right) index += count / 2;
  return pairs->merges[index].right == right ? index : NONE;
}

static void propose_merge(Word *word, uint32_t index) {
  Symbol *left = &word->symbols[index];
  left->merge = NONE;
  if (left->next == NONE) return;
  uint32_t found = find_merge(word->pairs, left->id, word->symbols[left->next].id);
  if (found == NONE) return;
  const TextMerge *merge = &word->pairs->merges[found];
  if (word->is_plain && (word->token_flags[merge->result] & TEXT_TOKEN_SPECIAL)) return;
  left->merge = found;
  heap_push(word, (uint64_t)merge->rank << 32 | index);
}

static void merge_all(Word *word) {
  const TextMerge *merges = word->pairs->merges;
  while (word->heap_size) {
    uint64_t entry = heap_pop(word);
    uint32_t index = (uint32_t)entry;
    Symbol *left = &word->symbols[index];
    if (left->merge == NONE || merges[left->merge].rank != entry >> 32) continue; // overtaken by another
    Symbol *right = &word->symbols[left->next];
    right->merge = NONE;
    left->id = merges[left->merge].result;
    left->next = right->next;
    if (left->next != NONE) word->symbols[left->next].previous = index;
    if (left->previous != NONE) propose_merge(word, left->previous);
    propose_merge(word, index);
  }
}

static uint32_t find_whole_word(const TextTokenizer *tokenizer, const TextPairs *pairs,
                                const TextPiece *piece) {
  uint32_t low = 0;
  uint32_t high = pairs->whole_word_count;
  while (low < high) {
    uint32_t middle = low + (high - low) / 2;
    size_t size;
    const char *bytes = text_token_bytes(tokenizer, pairs->whole_words[middle], &size);
    int order = memcmp(bytes, piece->bytes, size < piece->size ? size : piece->size);
    if (order == 0 && size == piece->size) return pairs->whole_words[middle];
    if (order < 0 || (order == 0 && size < piece->size))
      low = middle + 1;
    else
      high = middle;
  }
  return TEXT_NO_TOKEN;
}

static void append(Word *word, uint32_t id) {
  if (id == TEXT_NO_TOKEN) return;
  word->symbols[word->count] = (Symbol){id, word->count ? word->count - 1 : NONE, word->count + 1, NONE};
  word->count++;
}

static void append_bytes(Word *word, const TextPiece *piece, size_t begin, size_t end) {
  for (size_t at = begin; at < end; at++) append(word, word->pairs->byte_ids[piece->bytes[at]]);
}

static bool has_bytes(const TextPairs *pairs, const TextPiece *piece, size_t begin, size_t end) {
  while (begin < end && pairs->byte_ids[piece->bytes[begin]] != TEXT_NO_TOKEN) begin++;
  return begin == end;
}

static uint32_t find_character(const Word *word, uint32_t code) {
  const TextCharacter *table = word->pairs->characters;
  uint32_t index = text_search(table, word->pairs->character_count, sizeof *table, code);
  if (index == word->pairs->character_count || table[index].code != code) return TEXT_NO_TOKEN;
  uint32_t id = table[index].id;
  return word->is_plain && (word->token_flags[id] & TEXT_TOKEN_SPECIAL) ? TEXT_NO_TOKEN : id;
}

// A character with no token falls back on its bytes, or else is unknown. As in the `tokenizers` library, the
// unknown token waits for the next character that does not fall back.
static void append_characters(Word *word, const TextPiece *piece) {
  const TextPairs *pairs = word->pairs;
  uint32_t waiting = TEXT_NO_TOKEN;
  for (size_t at = 0; at < piece->size;) {
    size_t begin = at;
    uint32_t id = find_character(word, text_read_character(piece, &at));
    if (id == TEXT_NO_TOKEN && has_bytes(pairs, piece, begin, at)) {
      append_bytes(word, piece, begin, at);
      continue;
    }
    if (id != TEXT_NO_TOKEN || !pairs->fuses_unknown) append(word, waiting);
    append(word, id);
    waiting = id == TEXT_NO_TOKEN ? pairs->unknown_id : TEXT_NO_TOKEN;
  }
  append(word, waiting);
}

bool text_run_pairs(TextEncoder *encoder, const TextStage *stage, const TextPiece *piece) {
  // An added token may be in the vocabulary too, and plain text must not reach it that way either.
  Word word = {&stage->pairs, encoder->tokenizer->token_flags, text_is_plain(piece, 0, piece->size)};
  uint32_t whole = find_whole_word(encoder->tokenizer, &stage->pairs, piece);
  if (whole != TEXT_NO_TOKEN && !(word.is_plain && (word.token_flags[whole] & TEXT_TOKEN_ADDED)))
    return text_emit(encoder, whole);

  word.heap =
      text_scratch(encoder, stage, piece->size, HEAP_ENTRIES_PER_BYTE * sizeof(uint64_t) + sizeof(Symbol));
  if (!word.heap) return false;
  word.symbols = (Symbol *)(word.heap + HEAP_ENTRIES_PER_BYTE * piece->size);
  if (stage->type == TEXT_STAGE_CHARACTER_PAIRS)
    append_characters(&word, piece);
  else
    append_bytes(&word, piece, 0, piece->size);
  if (!word.count) return true;
  word.symbols[word.count - 1].next = NONE;

  for (uint32_t i = 0; i < word.count; i++) propose_merge(&word, i);
  merge_all(&word);
  for (uint32_t i = 0; i != NONE; i = word.symbols[i].next)
    if (!text_emit(encoder, word.symbols[i].id)) return false;
  return true;
}
