#include "compiler/tokenizer/tokenizer_gguf.h"

#include "compiler/base/arena.h"

#include <stdlib.h>
#include <string.h>

#define KEY "tokenizer.ggml."
#define SPACE_MARK "\xe2\x96\x81"

enum { TYPE_NORMAL = 1, TYPE_UNKNOWN, TYPE_CONTROL, TYPE_USER_DEFINED, TYPE_UNUSED, TYPE_BYTE };

enum { MAX_PIECE_SIZE = 1024 }; // finding a piece's merges takes the square of its size

#define SPACES "|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define WORDS_AND(digits)                                                                                    \
  "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits                                       \
  "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*" SPACES
#define GPT2_WORDS "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define CASED_WORDS                                                                                          \
  LEAD UPPER "*" LOWER "+|" LEAD UPPER "+" LOWER "*|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*" SPACES

// A byte-level file has only a name for everything but its vocabulary and merges.
typedef struct {
  const char *names[3];
  const char *splits[4];
  bool ignores_merges, adds_bos, composes, splits_digits;
} Family;

static const Family FAMILIES[] = {
    {{"default"}, {"[\\p{P}$+<=>^~|]+", GPT2_WORDS, "\\p{N}+", "[0-9]{3}"}},
    {{"gpt-2"}, {GPT2_WORDS}},
    {{"llama-bpe", "llama3", "llama-v3"},
     {WORDS_AND("\\p{N}{1,3}")},
     .ignores_merges = true,
     .adds_bos = true},
    {{"minicpm5"}, {"\\p{N}{1,3}", WORDS_AND("\\p{N}+")}, .ignores_merges = true},
    {{"qwen2", "deepseek-r1-qwen"}, {WORDS_AND("\\p{N}")}, .composes = true},
    {{"smollm"}, {GPT2_WORDS}, .splits_digits = true},
    {{"tekken"}, {CASED_WORDS}, .ignores_merges = true, .adds_bos = true},
};

typedef struct {
  Arena arena;
  Error *error;
  const json_t *metadata, *tokens, *types;
  json_t *root, *model, *vocab;
} Converter;

static json_int_t token_type(const Converter *converter, size_t id) {
  return converter->types ? json_integer_value(json_array_get(converter->types, id)) : TYPE_NORMAL;
}

static bool read_flag(const Converter *converter, const char *key, bool otherwise) {
  const json_t *flag = json_object_get(converter->metadata, key);
  return json_is_boolean(flag) ? json_is_true(flag) : otherwise;
}

// Unused tokens pad the vocabulary to the model's rows, so their ids are left without a token.
static bool convert_tokens(Converter *converter) {
  size_t count = json_array_size(converter->tokens);
  if (!count) return fail(converter->error, KEY "tokens is missing");
  if (converter->types && json_array_size(converter->types) != count)
    return fail(converter->error, KEY "token_type must have an item for each of the %zu tokens", count);
  json_t *added = json_array();
  json_object_set_new(converter->root, "added_tokens", added);
  for (size_t id = 0; id < count; id++) {
    json_t *token = json_array_get(converter->tokens, id);
    const char *text = json_string_value(token);
    json_int_t type = token_type(converter, id);
    if (type == TYPE_UNUSED) continue;
    if (!text || strlen(text) != json_string_length(token) ||
        json_object_set_new(converter->vocab, text, json_integer((json_int_t)id)))
      return fail(converter->error, "token %zu is not UTF-8 text without a NUL", id);
    if (type == TYPE_UNKNOWN || type == TYPE_CONTROL || type == TYPE_USER_DEFINED)
      json_array_append_new(added,
                            json_pack("{sO sb}", "content", token, "special", type != TYPE_USER_DEFINED));
  }
  return true;
}

static void convert_bos(Converter *converter, bool by_default) {
  const json_t *id = json_object_get(converter->metadata, KEY "bos_token_id");
  if (!id || !read_flag(converter, KEY "add_bos_token", by_default)) return;
  json_t *processor =
      json_pack("{ss s[{s{ss}} {s{}}] s{s{s[O]}}}", "type", "TemplateProcessing", "single", "SpecialToken",
                "id", KEY "bos_token_id", "Sequence", "special_tokens", KEY "bos_token_id", "ids", id);
  json_object_set_new(converter->root, "post_processor", processor);
}

static const Family *find_family(Converter *converter) {
  const char *name = json_string_value(json_object_get(converter->metadata, KEY "pre")), *known = NULL;
  for (const Family *family = FAMILIES; family < FAMILIES + COUNT_OF(FAMILIES); family++) {
    for (size_t i = 0; name && i < COUNT_OF(family->names) && family->names[i]; i++)
      if (!strcmp(family->names[i], name)) return family;
    known = known ? arena_format(&converter->arena, "%s, %s", known, family->names[0]) : family->names[0];
  }
  if (name)
    fail(converter->error, KEY "pre is \"%.60s\", which is not supported, only %s", name, known);
  else
    fail(converter->error, KEY "pre is missing, so nothing says how text is cut into words");
  return NULL;
}

static bool convert_byte_level(Converter *converter) {
  const Family *family = find_family(converter);
  if (!family) return false;
  json_t *steps = json_array();
  if (family->splits_digits)
    json_array_append_new(steps, json_pack("{ss sb}", "type", "Digits", "individual_digits", true));
  for (size_t i = 0; i < COUNT_OF(family->splits) && family->splits[i]; i++)
    json_array_append_new(steps, json_pack("{ss ss s{ss}}", "type", "Split", "behavior", "Isolated",
                                           "pattern", "Regex", family->splits[i]));
  json_array_append_new(steps, json_pack("{ss sb}", "type", "ByteLevel", "use_regex", false));
  json_object_set_new(converter->root, "pre_tokenizer",
                      json_pack("{ss so}", "type", "Sequence", "pretokenizers", steps));
  if (family->composes) json_object_set_new(converter->root, "normalizer", json_pack("{ss}", "type", "NFC"));
  json_object_set(converter->model, "merges", json_object_get(converter->metadata, KEY "merges"));
  json_object_set_new(converter->model, "ignore_merges", json_boolean(family->ignores_merges));
  convert_bos(converter, family->adds_bos);
  return true;
}

// SentencePiece joins any two pieces that spell a third, and starts with the one of the best score.
typedef struct {
  double score;
  const char *text;
  size_t id, cut, left_length, right_length; // the lengths are in characters
} Join;

typedef LIST(Join) Joins;

// It takes the leftmost of equal scores, which a list of merges cannot say. Longest first comes closest, and
// is what transformers' converter does.
static int compare_joins(const void *first, const void *second) {
  const Join *a = first;
  const Join *b = second;
  if (a->score != b->score) return a->score > b->score ? -1 : 1;
  if (a->left_length != b->left_length) return a->left_length > b->left_length ? -1 : 1;
  if (a->right_length != b->right_length) return a->right_length > b->right_length ? -1 : 1;
  return (a->id > b->id) - (a->id < b->id);
}

static bool starts_character(char byte) { return ((uint8_t)byte & 0xc0) != 0x80; }

static void list_joins(Converter *converter, Join join, Joins *joins) {
  size_t size = strlen(join.text);
  for (size_t i = 0; i < size; i++) join.right_length += starts_character(join.text[i]);
  for (join.cut = 1; join.cut < size; join.cut++) {
    if (!starts_character(join.text[join.cut])) continue;
    join.left_length++;
    join.right_length--;
    if (json_object_getn(converter->vocab, join.text, join.cut) &&
        json_object_get(converter->vocab, join.text + join.cut))
      PUSH(&converter->arena, *joins, join);
  }
}

static bool convert_scores(Converter *converter) {
  const json_t *scores = json_object_get(converter->metadata, KEY "scores");
  size_t count = json_array_size(converter->tokens);
  if (json_array_size(scores) != count)
    return fail(converter->error, KEY "scores must have an item for each of the %zu tokens", count);
  Joins joins = {0};
  for (size_t id = 0; id < count; id++) {
    if (token_type(converter, id) != TYPE_NORMAL) continue;
    const char *text = json_string_value(json_array_get(converter->tokens, id));
    if (strlen(text) > MAX_PIECE_SIZE)
      return fail(converter->error, "token %zu is over the limit of %d bytes", id, MAX_PIECE_SIZE);
    list_joins(converter, (Join){json_number_value(json_array_get(scores, id)), text, id}, &joins);
  }
  if (joins.count) qsort(joins.items, joins.count, sizeof *joins.items, compare_joins);
  if (joins.count > 1 && joins.items[0].score == joins.items[joins.count - 1].score)
    return fail(converter->error, KEY "scores are all alike, so the order of the merges is lost");
  json_t *merges = json_array();
  for (size_t i = 0; i < joins.count; i++) {
    const Join *join = &joins.items[i];
    json_array_append_new(merges, json_pack("[s% s]", join->text, join->cut, join->text + join->cut));
  }
  json_object_set_new(converter->model, "merges", merges);
  return true;
}

// SentencePiece puts a space before each stretch of text. Chat templates write that space themselves, after
// [INST] for one, so it is not doubled.
static bool convert_sentencepiece(Converter *converter) {
  const char *scheme = read_flag(converter, KEY "add_space_prefix", true) ? "always" : "never";
  json_t *metaspace = json_pack("{ss ss ss sb}", "type", "Metaspace", "replacement", SPACE_MARK,
                                "prepend_scheme", scheme, "split", false);
  json_object_set_new(converter->root, "pre_tokenizer", metaspace);
  json_object_set(converter->root, "decoder", metaspace);
  json_object_set_new(converter->model, "byte_fallback", json_true());
  json_object_set_new(converter->model, "fuse_unk", json_true());
  for (size_t id = 0; id < json_array_size(converter->tokens); id++)
    if (token_type(converter, id) == TYPE_UNKNOWN)
      json_object_set(converter->model, "unk_token", json_array_get(converter->tokens, id));
  convert_bos(converter, true);
  return convert_scores(converter);
}

static bool convert(Converter *converter) {
  const char *model = json_string_value(json_object_get(converter->metadata, KEY "model"));
  if (!model) return fail(converter->error, KEY "model is missing");
  if (!strcmp(model, "gpt2")) return convert_tokens(converter) && convert_byte_level(converter);
  if (!strcmp(model, "llama")) return convert_tokens(converter) && convert_sentencepiece(converter);
  return fail(converter->error, KEY "model is \"%.60s\", which is not supported, only gpt2 and llama", model);
}

json_t *tokenizer_from_gguf(const json_t *metadata, Error *error) {
  Converter converter = {.error = error,
                         .metadata = metadata,
                         .tokens = json_object_get(metadata, KEY "tokens"),
                         .types = json_object_get(metadata, KEY "token_type")};
  converter.root = json_pack("{s{ss s{}}}", "model", "type", "BPE", "vocab");
  converter.model = json_object_get(converter.root, "model");
  converter.vocab = json_object_get(converter.model, "vocab");
  bool converted = convert(&converter);
  arena_free(&converter.arena);
  if (converted) return converter.root;
  json_decref(converter.root);
  Error cause = *error;
  fail(error,
       "%s; name the original model's tokenizer.json, folder or hf:ORG/NAME with the recipe's `tokenizer`",
       cause.message);
  return NULL;
}
