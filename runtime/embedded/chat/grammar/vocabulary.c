#include "runtime/embedded/chat/grammar/vocabulary.h"

#include "runtime/embedded/chat/template/characters.h"
#include "runtime/embedded/core/support.h"

enum { MAX_VOCABULARY_BYTES = 1 << 24 }; // what TrieNode.descendants can count

typedef struct {
  const uint8_t *bytes;
  uint32_t size, id;
} Token;

bool vocabulary_is_stop(const Vocabulary *vocabulary, uint32_t token) {
  for (size_t i = 0; i < vocabulary->info->stop_token_count; i++)
    if (vocabulary->info->stop_tokens[i] == token) return true;
  return false;
}

const char *vocabulary_text(const Vocabulary *vocabulary, uint32_t token, size_t *size) {
  const char *bytes = ingot_token_bytes(vocabulary->pack, token, size);
  if (*size == 0 || *size > MAX_TOKEN_BYTES) return NULL;
  return ingot_token_is_control(vocabulary->pack, token) || vocabulary_is_stop(vocabulary, token) ? NULL
                                                                                                  : bytes;
}

// A byte that is not part of a whole character counts as one.
static uint32_t length_of(const char *bytes, size_t size, bool *is_plain) {
  uint32_t length = 0;
  *is_plain = true;
  for (size_t at = 0; at < size; length++) {
    uint32_t code;
    size_t step = utf8_decode(bytes + at, size - at, &code);
    *is_plain &= step && is_plain_character(code) && length < MAX_PLAIN_LENGTH;
    at += step ? step : 1;
  }
  return length;
}

static bool precedes(const Token *a, const Token *b) {
  for (uint32_t i = 0; i < a->size && i < b->size; i++)
    if (a->bytes[i] != b->bytes[i]) return a->bytes[i] < b->bytes[i];
  return a->size < b->size;
}

// A merge sort, since qsort may call malloc. `spare` holds half as many.
static void sort_tokens(Token *tokens, uint32_t count, Token *spare) {
  uint32_t half = count / 2;
  if (half == 0) return;
  sort_tokens(tokens, half, spare);
  sort_tokens(tokens + half, count - half, spare);
  memcpy(spare, tokens, half * sizeof *tokens);
  for (uint32_t left = 0, right = half, out = 0; left < half; out++)
    tokens[out] = right < count && precedes(&tokens[right], &spare[left]) ? tokens[right++] : spare[left++];
}

// Adds sorted tokens that agree in their first `depth` bytes and have more. With no nodes, it only counts.
static void add_subtrees(Trie *trie, const Token *token, const Token *end, uint32_t depth) {
  while (token < end) {
    uint8_t byte = token->bytes[depth];
    uint32_t index = trie->count++, id = token->size == depth + 1 ? token++->id : NO_TOKEN;
    const Token *longer = token;
    while (token < end && token->bytes[depth] == byte && token->size > depth + 1) token++;
    add_subtrees(trie, longer, token, depth + 1);
    if (trie->nodes) trie->nodes[index] = (TrieNode){id, byte, trie->count - index - 1};
  }
}

static bool build_trie(const Vocabulary *vocabulary, Trie *trie, Token *tokens, uint32_t count,
                       Token *spare) {
  sort_tokens(tokens, count, spare);
  add_subtrees(trie, tokens, tokens + count, 0);
  *trie = (Trie){ingot_allocate(&vocabulary->info->allocator, trie->count, sizeof *trie->nodes)};
  if (trie->nodes) add_subtrees(trie, tokens, tokens + count, 0);
  return trie->nodes;
}

static void find_single_bytes(Vocabulary *vocabulary) {
  for (uint32_t id = 0; id < vocabulary->info->vocabulary_size; id++) {
    size_t size;
    const char *bytes = vocabulary_text(vocabulary, id, &size);
    if (bytes && size == 1) vocabulary->has_byte[(uint8_t)*bytes] = true;
  }
}

// The plain tokens fill `tokens` from its start, and the others from its end.
static ingot_status arrange(Vocabulary *vocabulary, Token *tokens, ingot_error *error) {
  uint32_t count = vocabulary->info->vocabulary_size, words = vocabulary->mask_words;
  uint32_t plain_end = 0, others_start = count;
  uint64_t total_size = 0;
  find_single_bytes(vocabulary);
  for (uint32_t id = 0; id < count; id++) {
    size_t size;
    const char *bytes = vocabulary_text(vocabulary, id, &size);
    if (!bytes) continue;
    bool is_plain;
    uint32_t length = length_of(bytes, size, &is_plain);
    // Grammars drop the bytes that have no token of their own, so a token with one has to be tried.
    for (size_t i = 0; i < size; i++) is_plain &= vocabulary->has_byte[(uint8_t)bytes[i]];
    tokens[is_plain ? plain_end++ : --others_start] = (Token){(const uint8_t *)bytes, (uint32_t)size, id};
    if (is_plain) allow_token(plain_tokens(vocabulary), id);
    if (length <= MAX_PLAIN_LENGTH) allow_token(short_tokens(vocabulary, length), id);
    vocabulary->longest = larger(vocabulary->longest, length);
    total_size += size;
  }
  if (total_size > MAX_VOCABULARY_BYTES)
    return ingot_fail(error, INGOT_ERROR_UNSUPPORTED, "the vocabulary is too large for constrained output");
  uint32_t *by_length = short_tokens(vocabulary, 1);
  for (uint32_t i = words; i < MAX_PLAIN_LENGTH * words; i++) by_length[i] |= by_length[i - words];
  bool built = build_trie(vocabulary, &vocabulary->plain, tokens, plain_end, tokens + count) &&
               build_trie(vocabulary, &vocabulary->others, tokens + others_start, count - others_start,
                          tokens + count);
  return built ? INGOT_OK : out_of_memory(error);
}

ingot_status vocabulary_create(const ingot_pack *pack, Vocabulary **vocabulary, ingot_error *error) {
  const ingot_pack_info *info = ingot_pack_describe(pack);
  *vocabulary = NULL;
  if (!info->has_tokenizer)
    return ingot_fail(error, INGOT_ERROR_UNSUPPORTED, "constrained output needs a pack with a tokenizer");
  Vocabulary *made = ingot_allocate(&info->allocator, 1, sizeof *made);
  if (!made) return out_of_memory(error);
  *made = (Vocabulary){pack, info, (info->vocabulary_size + 31) / 32};
  made->masks = ingot_allocate(&info->allocator, made->mask_words, (1 + MAX_PLAIN_LENGTH) * sizeof(uint32_t));
  Token *tokens = ingot_allocate(&info->allocator, (size_t)info->vocabulary_size * 3 / 2, sizeof *tokens);
  ingot_status status = tokens && made->masks ? arrange(made, tokens, error) : out_of_memory(error);
  ingot_release(&info->allocator, tokens);
  if (status == INGOT_OK)
    *vocabulary = made;
  else
    vocabulary_free(made);
  return status;
}

void vocabulary_free(Vocabulary *vocabulary) {
  if (!vocabulary) return;
  const ingot_allocator *allocator = &vocabulary->info->allocator;
  ingot_release(allocator, vocabulary->masks);
  ingot_release(allocator, vocabulary->plain.nodes);
  ingot_release(allocator, vocabulary->others.nodes);
  ingot_release(allocator, vocabulary);
}
