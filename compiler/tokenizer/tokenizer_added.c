// Added tokens: their ids, and the tries that find them in text.
#include "compiler/tokenizer/tables.h"
#include "compiler/tokenizer/tokenizer_builder.h"

#include <string.h>

enum { MAX_CONTENT_SIZE = 1024 }; // the encoder may try that many bytes at each place in a text

typedef struct {
  const char *content;
  size_t size;
  uint32_t id;
  uint8_t options;
  bool normalized;
} AddedToken;

typedef LIST(AddedToken) AddedTokens;

// Only the classes that the tokens' options ask about.
static void write_classes(Arena *arena, unsigned options, Bytes *body) {
  CharSet sets[TEXT_ADDED_CLASS_COUNT] = {0};
  if (options & (TEXT_ADDED_STRIP_LEFT | TEXT_ADDED_STRIP_RIGHT))
    sets[TEXT_CLASS_SPACE] = unicode_flagged(arena, UNICODE_SPACE);
  if (options & TEXT_ADDED_SINGLE_WORD) sets[TEXT_CLASS_WORD] = unicode_flagged(arena, UNICODE_WORD);
  tokenizer_write_classes(arena, sets, COUNT_OF(sets), body);
}

static void add_stage(TokenizerBuilder *builder, AddedTokens all, bool normalized) {
  TrieKeys keys = {0};
  unsigned options = 0;
  for (size_t i = 0; i < all.count; i++) {
    if (all.items[i].normalized != normalized || !all.items[i].size) continue;
    if (builder->splits_special && builder->tokens.items[all.items[i].id].special) continue;
    const AddedToken *token = &all.items[i];
    PUSH(builder->arena, keys, (TrieKey){token->content, token->size, token->id, token->options});
    options |= all.items[i].options;
  }
  if (!keys.count) return;
  Bytes body = {0};
  write_classes(builder->arena, options, &body);
  tokenizer_write_trie(builder->arena, keys, &body);
  tokenizer_write_stage(builder, normalized ? PHASE_NORMALIZED_ADDED : PHASE_ADDED, TEXT_STAGE_ADDED_TOKENS,
                        body);
}

static AddedToken read_token(json_t *entry) {
  json_t *content = json_object_get(entry, "content");
  AddedToken token = {json_string_value(content), json_string_length(content)};
  if (json_is_true(json_object_get(entry, "lstrip"))) token.options |= TEXT_ADDED_STRIP_LEFT;
  if (json_is_true(json_object_get(entry, "rstrip"))) token.options |= TEXT_ADDED_STRIP_RIGHT;
  if (json_is_true(json_object_get(entry, "single_word"))) token.options |= TEXT_ADDED_SINGLE_WORD;
  token.normalized = json_is_true(json_object_get(entry, "normalized"));
  return token;
}

// Where spaces have a stand-in, an added token decodes as the vocabulary's do, in its normalized form. A
// special token keeps the name by which configs know it.
static bool settle(TokenizerBuilder *builder, AddedToken *added) {
  const char *name = added->content;
  if (added->normalized && !tokenizer_normalize(builder, &added->content, &added->size)) return false;
  if (builder->is_byte_level) return true;
  Token *token = &builder->tokens.items[added->id];
  Bytes text = {0};
  if (token->special)
    bytes_append(builder->arena, &text, name, strlen(name));
  else
    tokenizer_decode(builder, added->content, &text);
  token->size = (uint32_t)text.count;
  PUSH(builder->arena, text, 0);
  token->text = (const char *)text.items;
  return true;
}

// `places` gives the index of each content among the tokens.
static bool read_tokens(TokenizerBuilder *builder, json_t *added_tokens, json_t *vocab, json_t *places) {
  AddedTokens tokens = {0};
  int64_t next_id = (int64_t)json_object_size(vocab);
  size_t index;
  json_t *entry;
  json_array_foreach (added_tokens, index, entry) {
    AddedToken token = read_token(entry);
    if (!token.content) return fail(builder->error, "added token %zu has no content", index);
    if (token.size > MAX_CONTENT_SIZE)
      return fail(builder->error, "added token %zu has more than %d bytes", index, MAX_CONTENT_SIZE);
    if (!token.size) continue;

    // Like the `tokenizers` library, disregard the stated id: a token has the one that its content already
    // has, or else the next after the vocabulary. A repeated entry replaces the earlier one.
    const json_t *earlier = json_object_getn(places, token.content, token.size);
    size_t place = earlier ? (size_t)json_integer_value(earlier) : tokens.count;
    if (place >= tokens.count) {
      json_object_setn_new_nocheck(places, token.content, token.size, json_integer((json_int_t)place));
      json_t *known = json_object_getn(vocab, token.content, token.size);
      token.id = (uint32_t)(known ? json_integer_value(known) : next_id++);
      if (!known && !tokenizer_define(builder, token.id, token.content, token.size))
        return fail_within(builder->error, "added token \"%s\"", token.content);
      PUSH(builder->arena, tokens, token);
    } else {
      token.id = tokens.items[place].id;
      tokens.items[place] = token;
    }
    builder->tokens.items[token.id].added = true;
    if (json_is_true(json_object_get(entry, "special"))) builder->tokens.items[token.id].special = true;
  }
  for (size_t i = 0; i < tokens.count; i++)
    if (!settle(builder, &tokens.items[i])) return false;
  add_stage(builder, tokens, false);
  add_stage(builder, tokens, true); // looks only between the first stage's tokens
  return true;
}

bool tokenizer_read_added_tokens(TokenizerBuilder *builder, json_t *added_tokens, json_t *vocab) {
  json_t *places = json_object();
  bool read = read_tokens(builder, added_tokens, vocab, places);
  json_decref(places);
  return read;
}
