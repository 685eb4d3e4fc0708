#include "compiler/tokenizer/families.h"

#include <string.h>

#define SPACE_MARK "\xe2\x96\x81"

#define SPACES "|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define WORDS_AND(digits)                                                                                    \
  CONTRACTION "|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*" SPACES
#define GPT2_WORDS "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define CASED_WORDS(ending, digits)                                                                          \
  LEAD UPPER "*" LOWER "+" ending "|" LEAD UPPER "+" LOWER "*" ending "|" digits                             \
             "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*" SPACES
#define MARKED_WORDS CONTRACTION "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*" SPACES

static const TokenizerFamily FAMILIES[] = {
    {{"default"}, {"[\\p{P}$+<=>^~|]+", GPT2_WORDS, "\\p{N}+", "[0-9]{3}"}},
    {{"deepseek-coder"},
     {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", "[\u0800-\u9fa5\uac00-\ud7ff]+", "\\p{N}"}},
    {{"gpt-2"}, {GPT2_WORDS}},
    {{"gpt-4o"}, {CASED_WORDS(CONTRACTION "?", "\\p{N}{1,3}")}},
    {{"llama-bpe", "llama3", "llama-v3", "falcon3", "lfm2"},
     {WORDS_AND("\\p{N}{1,3}")},
     .ignores_merges = true,
     .adds_bos = true},
    {{"minicpm5"}, {"\\p{N}{1,3}", WORDS_AND("\\p{N}+")}, .ignores_merges = true},
    {{"qwen2", "deepseek-r1-qwen"}, {WORDS_AND("\\p{N}")}, .composes = true},
    {{"qwen35"}, {MARKED_WORDS}, .composes = true},
    {{"smaug-bpe", "dbrx"}, {WORDS_AND("\\p{N}{1,3}")}},
    {{"smollm", "starcoder", "refact", "command-r"}, {GPT2_WORDS}, .splits_digits = true},
    {{"tekken", "pixtral"}, {CASED_WORDS("", "\\p{N}")}, .ignores_merges = true, .adds_bos = true},
};

const TokenizerFamily *tokenizer_family_find(const char *name) {
  for (const TokenizerFamily *family = FAMILIES; family < FAMILIES + COUNT_OF(FAMILIES); family++)
    for (size_t i = 0; i < COUNT_OF(family->names) && family->names[i]; i++)
      if (!strcmp(family->names[i], name)) return family;
  return NULL;
}

const char *tokenizer_family_names(Arena *arena) {
  const char *names = FAMILIES[0].names[0];
  for (size_t i = 1; i < COUNT_OF(FAMILIES); i++)
    names = arena_format(arena, "%s, %s", names, FAMILIES[i].names[0]);
  return names;
}

void tokenizer_family_apply(const TokenizerFamily *family, bool add_prefix_space, json_t *json) {
  json_t *steps = json_array();
  if (family->splits_digits)
    json_array_append_new(steps, json_pack("{ss sb}", "type", "Digits", "individual_digits", true));
  // The space goes before each piece that ByteLevel is given, and GPT-2's pattern is ByteLevel's own.
  bool is_gpt2 = !family->splits[1] && !strcmp(family->splits[0], GPT2_WORDS);
  for (size_t i = 0; !is_gpt2 && i < COUNT_OF(family->splits) && family->splits[i]; i++)
    json_array_append_new(steps, json_pack("{ss ss s{ss}}", "type", "Split", "behavior", "Isolated",
                                           "pattern", "Regex", family->splits[i]));
  json_array_append_new(steps, json_pack("{ss sb sb}", "type", "ByteLevel", "use_regex", is_gpt2,
                                         "add_prefix_space", add_prefix_space));
  json_object_set_new(json, "pre_tokenizer",
                      json_pack("{ss so}", "type", "Sequence", "pretokenizers", steps));
  json_object_set_new(json, "normalizer", family->composes ? json_pack("{ss}", "type", "NFC") : json_null());
  json_object_set_new(json_object_get(json, "model"), "ignore_merges", json_boolean(family->ignores_merges));
}

void tokenizer_use_metaspace(json_t *json, const char *scheme, const char *doubling) {
  json_t *metaspace = json_pack("{ss ss ss ss* sb}", "type", "Metaspace", "replacement", SPACE_MARK,
                                "prepend_scheme", scheme, "doubling", doubling, "split", false);
  json_object_set_new(json, "pre_tokenizer", metaspace);
  json_object_set(json, "decoder", metaspace);
  json_object_del(json, "normalizer");
}

void tokenizer_use_prefix(json_t *json, const json_t *id) {
  json_t *processor =
      json_pack("{ss s[{s{ss}} {s{}}] s{s{s[O]}}}", "type", "TemplateProcessing", "single", "SpecialToken",
                "id", "bos_token", "Sequence", "special_tokens", "bos_token", "ids", id);
  json_object_set_new(json, "post_processor", processor);
}
