#include "compiler/tokenizer/maps.h"

#include "compiler/tokenizer/tables.h"
#include "runtime/embedded/text/encoder.h"

#include <nettle/base64.h>
#include <string.h>

#include "compiler/tokenizer/bert_table.inc"

typedef struct {
  Arena *arena;
  CharSet classes[TEXT_MAP_CLASS_COUNT];
  TrieKeys keys;
  Bytes forms;
} Map;

static void add_ranges(Arena *arena, CharSet *set, const CharRange *ranges, size_t count) {
  for (size_t i = 0; i < count; i++) unicode_set_add(arena, set, ranges[i].begin, ranges[i].end);
}

static void add_key(Map *map, const char *text, size_t size, size_t form) {
  PUSH(map->arena, map->keys,
       (TrieKey){memcpy(NEW(map->arena, char, size), text, size), size, (uint32_t)form});
}

static void write_map(TokenizerBuilder *builder, const Map *map) {
  Bytes body = {0};
  tokenizer_write_classes(map->arena, map->classes, TEXT_MAP_CLASS_COUNT, &body);
  tokenizer_write_array(map->arena, &body, map->forms.items, map->forms.count, 1);
  tokenizer_write_trie(map->arena, map->keys, &body);
  tokenizer_write_stage(builder, PHASE_NORMALIZER, TEXT_STAGE_MAP, body);
}

// BERT

typedef struct {
  Map map;
  CharSet spaces, accents; // empty if they stay
  bool lowers;
} Bert;

static const CharRange IDEOGRAPHS[] = {{0x3400, 0x4dc0},   {0x4e00, 0xa000},   {0xf900, 0xfb00},
                                       {0x20000, 0x2a6e0}, {0x2a700, 0x2b820}, {0x2b920, 0x2ceb0},
                                       {0x2f800, 0x2fa20}};

CharSet bert_punctuation_set(Arena *arena) {
  CharSet set = {0};
  add_ranges(arena, &set, bert_punctuation, COUNT_OF(bert_punctuation));
  return set;
}

// Gives a character the form of its parts, unless it has one already: a trie takes the first.
static void add_form(Bert *bert, TextDecomposition character) {
  char text[UTF8_MAX_SIZE];
  Map *map = &bert->map;
  add_key(map, text, utf8_encode(character.code, text), map->forms.count);
  for (size_t i = 0; i < TEXT_MAX_PARTS && character.parts[i]; i++) {
    TextDecomposition part = {character.parts[i], {character.parts[i]}};
    if (unicode_set_contains(bert->accents, part.code)) continue;
    uint32_t lower = text_search(lower_cases, COUNT_OF(lower_cases), sizeof *lower_cases, part.code);
    if (bert->lowers && lower < COUNT_OF(lower_cases) && lower_cases[lower].code == part.code)
      part = lower_cases[lower];
    for (size_t j = 0; j < TEXT_MAX_PARTS && part.parts[j]; j++)
      bytes_append(map->arena, &map->forms, text, utf8_encode(part.parts[j], text));
  }
  PUSH(map->arena, map->forms, 0);
}

static void add_hangul(Bert *bert) {
  enum {
    FIRST = 0xac00,
    LEAD = 0x1100,
    VOWEL = 0x1161,
    NO_TRAIL = 0x11a7,
    LEADS = 19,
    VOWELS = 21,
    TRAILS = 28
  };
  for (uint32_t i = 0; i < LEADS * VOWELS * TRAILS; i++)
    add_form(bert, (TextDecomposition){FIRST + i,
                                       {LEAD + i / TRAILS / VOWELS, VOWEL + i / TRAILS % VOWELS,
                                        i % TRAILS ? NO_TRAIL + i % TRAILS : 0}});
}

void tokenizer_add_bert_normalizer(TokenizerBuilder *builder, json_t *normalizer,
                                   const TextDecomposition *decompositions, size_t decomposition_count) {
  Arena *arena = builder->arena;
  Bert bert = {{arena}, .lowers = !json_is_false(json_object_get(normalizer, "lowercase"))};
  CharSet *dropped = &bert.map.classes[TEXT_MAP_DROPPED];
  if (!json_is_false(json_object_get(normalizer, "clean_text"))) {
    add_ranges(arena, dropped, bert_controls, COUNT_OF(bert_controls));
    bert.spaces = unicode_flagged(arena, UNICODE_SPACE);
  }
  for (size_t i = 0; i < bert.spaces.count; i++)
    for (uint32_t code = bert.spaces.items[i].begin; code < bert.spaces.items[i].end; code++)
      add_form(&bert, (TextDecomposition){code, {' '}});
  if (!json_is_false(json_object_get(normalizer, "handle_chinese_chars")))
    add_ranges(arena, &bert.map.classes[TEXT_MAP_ISOLATED], IDEOGRAPHS, COUNT_OF(IDEOGRAPHS));
  const json_t *strips = json_object_get(normalizer, "strip_accents");
  if (json_is_boolean(strips) ? json_is_true(strips) : bert.lowers) {
    add_ranges(arena, &bert.accents, bert_accents, COUNT_OF(bert_accents));
    add_ranges(arena, dropped, bert_accents, COUNT_OF(bert_accents));
    for (size_t i = 0; i < decomposition_count; i++) add_form(&bert, decompositions[i]);
    add_hangul(&bert);
  }
  for (size_t i = 0; bert.lowers && i < COUNT_OF(lower_cases); i++)
    add_form(&bert, (TextDecomposition){lower_cases[i].code, {lower_cases[i].code}});
  write_map(builder, &bert.map);
}

// SentencePiece's map is the size of a double-array trie, that trie in Darts' layout, and then the forms.

typedef struct {
  Map map;
  const uint32_t *units;
  size_t unit_count;
  size_t visits_left; // since a damaged trie may have cycles
  char key[TEXT_MAX_CLUSTER];
} Darts;

static uint32_t children_of(const Darts *darts, uint32_t node) {
  uint32_t unit = darts->units[node];
  return node ^ (unit >> 10 << (unit & 1 << 9 ? 8 : 0));
}

// A key that is longer than a cluster, or that starts with another, is never found.
static bool list_keys(Darts *darts, uint32_t node, size_t depth) {
  if (!darts->visits_left--) return false;
  uint32_t children = children_of(darts, node);
  if (depth && darts->units[node] & 1 << 8) {
    uint32_t form = children < darts->unit_count ? darts->units[children] & INT32_MAX : UINT32_MAX;
    add_key(&darts->map, darts->key, depth, form);
    return form < darts->map.forms.count;
  }
  for (uint32_t byte = 1; depth < TEXT_MAX_CLUSTER && byte < 256; byte++) {
    uint32_t child = children ^ byte;
    if (child >= darts->unit_count || (darts->units[child] & 0x800000ff) != byte) continue;
    darts->key[depth] = (char)byte;
    if (!list_keys(darts, child, depth + 1)) return false;
  }
  return true;
}

static void add_categories(Arena *arena, CharSet *set, const char *const *names) {
  for (; *names; names++) {
    CharSet category = unicode_category(arena, *names);
    add_ranges(arena, set, category.items, category.count);
  }
}

// Grapheme clusters, as far as those of a few bytes go.
static void add_cluster_classes(Map *map) {
  static const CharRange OTHER_MARKS[] = {{0xe33, 0xe34},   {0xeb3, 0xeb4},     {0x200c, 0x200e},
                                          {0xff9e, 0xffa0}, {0x1f3fb, 0x1f400}, {0xe0020, 0xe0080}};
  add_categories(map->arena, &map->classes[TEXT_MAP_CONTROL], (const char *[]){"Cc", "Cf", "Zl", "Zp", NULL});
  add_categories(map->arena, &map->classes[TEXT_MAP_MARK], (const char *[]){"M", NULL});
  add_ranges(map->arena, &map->classes[TEXT_MAP_MARK], OTHER_MARKS, COUNT_OF(OTHER_MARKS));
}

bool tokenizer_add_precompiled(TokenizerBuilder *builder, json_t *normalizer) {
  enum { MOST_VISITS = 1 << 18 };
  const json_t *text = json_object_get(normalizer, "precompiled_charsmap");
  if (!json_string_length(text)) return true;
  size_t size = BASE64_DECODE_LENGTH(json_string_length(text));
  uint32_t *words = NEW(builder->arena, uint32_t, size / 4 + 1);
  struct base64_decode_ctx decoder;
  base64_decode_init(&decoder);
  bool is_sound = base64_decode_update(&decoder, &size, (uint8_t *)words, json_string_length(text),
                                       json_string_value(text)) &&
                  words[0] >= 4 && (uint64_t)words[0] + 4 <= size;
  Darts darts = {{builder->arena}, words + 1, words[0] / 4, MOST_VISITS};
  if (is_sound)
    bytes_append(builder->arena, &darts.map.forms, (char *)darts.units + words[0], size - 4 - words[0]);
  PUSH(builder->arena, darts.map.forms, 0);
  if (!is_sound || !list_keys(&darts, 0, 0))
    return fail(builder->error, "its precompiled_charsmap is damaged");
  add_cluster_classes(&darts.map);
  write_map(builder, &darts.map);
  return true;
}
