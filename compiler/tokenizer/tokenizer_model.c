// The BPE model, byte-level or SentencePiece's over characters: its vocabulary and its merges.
#include "compiler/tokenizer/tokenizer_builder.h"
#include "compiler/tokenizer/unicode.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  uint32_t left;
  TextMerge merge;
} Merge;

typedef struct {
  Token token;
  uint32_t id;
} Word;

bool tokenizer_read_vocab(TokenizerBuilder *builder, json_t *vocab) {
  if (!json_object_size(vocab)) return fail(builder->error, "the model has no vocab");
  Bytes bytes = {0};
  const char *spelling;
  json_t *value;
  json_object_foreach (vocab, spelling, value) {
    int64_t id = json_is_integer(value) ? json_integer_value(value) : -1;
    tokenizer_decode(builder, spelling, &bytes);
    if (!tokenizer_define(builder, id, bytes.count ? (const char *)bytes.items : "", bytes.count))
      return fail_within(builder->error, "token \"%s\"", spelling);
  }
  return true;
}

static bool find_id(TokenizerBuilder *builder, json_t *vocab, const char *spelling, size_t size,
                    uint32_t *id) {
  json_t *value = json_object_getn(vocab, spelling, size);
  *id = (uint32_t)json_integer_value(value);
  return value || fail(builder->error, "\"%.*s\" is not in the vocab", (int)size, spelling);
}

// Reads "left right" or ["left", "right"]. `joined` is working memory.
static bool read_merge(TokenizerBuilder *builder, json_t *vocab, json_t *entry, Bytes *joined, Merge *merge) {
  const char *left = json_string_value(json_is_array(entry) ? json_array_get(entry, 0) : entry);
  const char *right = json_array_size(entry) == 2 ? json_string_value(json_array_get(entry, 1)) : NULL;
  size_t left_size = left ? strlen(left) : 0;
  const char *space = left && json_is_string(entry) ? strchr(left, ' ') : NULL;
  if (space) {
    left_size = (size_t)(space - left);
    right = space + 1;
  }
  if (!left_size || !right || !*right) return fail(builder->error, "it is not a pair of tokens");
  joined->count = 0;
  bytes_append(builder->arena, joined, left, left_size);
  bytes_append(builder->arena, joined, right, strlen(right));
  return find_id(builder, vocab, left, left_size, &merge->left) &&
         find_id(builder, vocab, right, strlen(right), &merge->merge.right) &&
         find_id(builder, vocab, (const char *)joined->items, joined->count, &merge->merge.result);
}

static int compare_merges(const void *first, const void *second) {
  const Merge *a = first;
  const Merge *b = second;
  if (a->left != b->left) return a->left < b->left ? -1 : 1;
  if (a->merge.right != b->merge.right) return a->merge.right < b->merge.right ? -1 : 1;
  return (a->merge.rank > b->merge.rank) - (a->merge.rank < b->merge.rank);
}

static bool write_merges(TokenizerBuilder *builder, json_t *vocab, json_t *list, Bytes *body) {
  Arena *arena = builder->arena;
  if (!json_is_array(list)) return fail(builder->error, "the model has no merges");
  Merge *merges = NEW(arena, Merge, json_array_size(list));
  size_t count = 0;
  Bytes joined = {0};
  for (size_t i = 0; i < json_array_size(list); i++) {
    json_t *entry = json_array_get(list, i);
    const char *line = json_string_value(entry);
    if (line && strncmp(line, "#version", strlen("#version")) == 0) continue; // the heading of merges.txt
    if (!read_merge(builder, vocab, entry, &joined, &merges[count]))
      return fail_within(builder->error, "merge %zu", i);
    merges[count++].merge.rank = (uint32_t)i;
  }
  qsort(merges, count, sizeof *merges, compare_merges);

  TextMerge *table = NEW(arena, TextMerge, count);
  uint32_t *first_merge = NEW(arena, uint32_t, builder->tokens.count + 1);
  size_t kept = 0;
  for (const Merge *merge = merges; merge < merges + count; merge++) {
    const Merge *next = merge + 1;
    // A pair that is listed twice has its later rank.
    if (next < merges + count && next->left == merge->left && next->merge.right == merge->merge.right)
      continue;
    table[kept++] = merge->merge;
    first_merge[merge->left + 1]++;
  }
  for (size_t id = 0; id < builder->tokens.count; id++) first_merge[id + 1] += first_merge[id];
  tokenizer_write_array(arena, body, table, kept, sizeof *table);
  tokenizer_write_array(arena, body, first_merge, builder->tokens.count + 1, sizeof *first_merge);
  return true;
}

// The tokens that are spelled in the byte alphabet. Returns their number.
static size_t list_words(TokenizerBuilder *builder, json_t *vocab, Word *words) {
  size_t count = 0;
  Bytes bytes = {0};
  const char *spelling;
  json_t *value;
  json_object_foreach (vocab, spelling, value) {
    uint32_t id = (uint32_t)json_integer_value(value);
    if (tokenizer_decode(builder, spelling, &bytes)) words[count++] = (Word){builder->tokens.items[id], id};
  }
  return count;
}

// A byte with no token of its own becomes the unknown token or, if there is none, is dropped.
static bool write_byte_ids(TokenizerBuilder *builder, json_t *model, const Word *words, size_t word_count,
                           Bytes *body) {
  uint32_t ids[256];
  for (size_t byte = 0; byte < COUNT_OF(ids); byte++) ids[byte] = TEXT_NO_TOKEN;
  for (const Word *word = words; word < words + word_count; word++)
    if (word->token.size == 1) ids[(uint8_t)word->token.text[0]] = word->id;

  const char *unknown = json_string_value(json_object_get(model, "unk_token"));
  for (size_t byte = 0; byte < COUNT_OF(ids); byte++) {
    if (ids[byte] != TEXT_NO_TOKEN) continue;
    if (json_is_true(json_object_get(model, "byte_fallback")))
      return fail(builder->error, "byte_fallback is not supported in byte-level BPE");
    if (!unknown) continue;
    if (json_is_true(json_object_get(model, "fuse_unk")))
      return fail(builder->error, "fuse_unk is not supported in byte-level BPE");
    if (!find_id(builder, json_object_get(model, "vocab"), unknown, strlen(unknown), &ids[byte]))
      return fail_within(builder->error, "unk_token");
  }
  tokenizer_write_array(builder->arena, body, ids, COUNT_OF(ids), sizeof *ids);
  return true;
}

static int compare_words(const void *first, const void *second) {
  const Token *a = &((const Word *)first)->token;
  const Token *b = &((const Word *)second)->token;
  return tokenizer_compare_text(a->text, a->size, b->text, b->size);
}

static void write_whole_words(Arena *arena, Word *words, size_t count, Bytes *body) {
  qsort(words, count, sizeof *words, compare_words);
  uint32_t *ids = NEW(arena, uint32_t, count);
  for (size_t i = 0; i < count; i++) ids[i] = words[i].id;
  tokenizer_write_array(arena, body, ids, count, sizeof *ids);
}

static bool add_byte_pairs(TokenizerBuilder *builder, json_t *model) {
  json_t *vocab = json_object_get(model, "vocab");
  Word *words = NEW(builder->arena, Word, json_object_size(vocab));
  size_t word_count = list_words(builder, vocab, words);
  Bytes body = {0};
  if (!write_byte_ids(builder, model, words, word_count, &body)) return false;
  if (!write_merges(builder, vocab, json_object_get(model, "merges"), &body)) return false;
  bool ignore_merges = json_is_true(json_object_get(model, "ignore_merges"));
  write_whole_words(builder->arena, words, ignore_merges ? word_count : 0, &body);
  tokenizer_write_stage(builder, PHASE_MODEL, TEXT_STAGE_BYTE_PAIRS, body);
  return true;
}

static void write_fallback_ids(Arena *arena, json_t *model, Bytes *body) {
  json_t *vocab =
      json_is_true(json_object_get(model, "byte_fallback")) ? json_object_get(model, "vocab") : NULL;
  uint32_t ids[256];
  for (unsigned byte = 0; byte < COUNT_OF(ids); byte++) {
    json_t *id = json_object_get(vocab, arena_format(arena, "<0x%02X>", byte));
    ids[byte] = id ? (uint32_t)json_integer_value(id) : TEXT_NO_TOKEN;
  }
  tokenizer_write_array(arena, body, ids, COUNT_OF(ids), sizeof *ids);
}

static int compare_characters(const void *first, const void *second) {
  const TextCharacter *a = first;
  const TextCharacter *b = second;
  return (a->code > b->code) - (a->code < b->code);
}

static void write_characters(Arena *arena, json_t *vocab, Bytes *body) {
  TextCharacter *characters = NEW(arena, TextCharacter, json_object_size(vocab));
  size_t count = 0;
  const char *spelling;
  json_t *id;
  json_object_foreach (vocab, spelling, id) {
    const char *rest = spelling;
    uint32_t code = *rest ? unicode_read(&rest) : 0;
    if (code && !*rest) characters[count++] = (TextCharacter){code, (uint32_t)json_integer_value(id)};
  }
  qsort(characters, count, sizeof *characters, compare_characters);
  tokenizer_write_array(arena, body, characters, count, sizeof *characters);
}

// Whether a merge could join a word to the space after it. SentencePiece makes no such token, unless it is
// told to.
static bool may_join_words(json_t *vocab, const char *space) {
  const char *spelling;
  json_t *id;
  json_object_foreach (vocab, spelling, id) {
    const char *word = spelling;
    while (!strncmp(word, space, strlen(space))) word += strlen(space);
    if (strstr(word, space)) return true;
  }
  return false;
}

// Such a model usually takes a whole text as one word. Cutting where no merge can reach changes no id, and
// saves time.
static bool split_words(TokenizerBuilder *builder, json_t *vocab) {
  const char *space = builder->decoder.space, *rest = space;
  if (!space) return true;
  unicode_read(&rest);
  return *rest || !json_object_get(vocab, space) || may_join_words(vocab, space) ||
         tokenizer_split_before(builder, space, true);
}

static bool add_character_pairs(TokenizerBuilder *builder, json_t *model) {
  if (json_is_true(json_object_get(model, "ignore_merges")))
    return fail(builder->error, "ignore_merges is not supported without a ByteLevel pre-tokenizer");
  json_t *vocab = json_object_get(model, "vocab");
  const char *unknown = json_string_value(json_object_get(model, "unk_token"));
  uint32_t unknown_id = TEXT_NO_TOKEN;
  if (unknown && !find_id(builder, vocab, unknown, strlen(unknown), &unknown_id))
    return fail_within(builder->error, "unk_token");
  Bytes body = {0};
  write_fallback_ids(builder->arena, model, &body);
  if (!write_merges(builder, vocab, json_object_get(model, "merges"), &body)) return false;
  tokenizer_write_array(builder->arena, &body, NULL, 0, sizeof(uint32_t)); // whole words
  write_characters(builder->arena, vocab, &body);
  tokenizer_write_word(builder->arena, &body, unknown_id);
  tokenizer_write_word(builder->arena, &body, json_is_true(json_object_get(model, "fuse_unk")));
  tokenizer_write_stage(builder, PHASE_MODEL, TEXT_STAGE_CHARACTER_PAIRS, body);
  // A character that is dropped could leave two spaces side by side.
  return !unknown || split_words(builder, vocab);
}

bool tokenizer_read_pairs(TokenizerBuilder *builder, json_t *model) {
  return builder->is_byte_level ? add_byte_pairs(builder, model) : add_character_pairs(builder, model);
}
