// Pre-tokenizers: each becomes a few stages that cut text into words.
#include "compiler/tokenizer/maps.h"
#include "compiler/tokenizer/pattern.h"
#include "compiler/tokenizer/tokenizer_builder.h"

#include <string.h>

// What ByteLevel's `use_regex` stands for.
static const char gpt2_regex[] =
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

static const struct {
  const char *name;
  uint32_t rules, inverted_rules;
} behaviors[] = {
    {"Isolated", 0, 0},
    {"Removed", TEXT_DROP_MATCH, TEXT_DROP_GAP},
    {"MergedWithPrevious", TEXT_JOIN_GAP_MATCH, TEXT_JOIN_MATCH_GAP},
    {"MergedWithNext", TEXT_JOIN_MATCH_GAP, TEXT_JOIN_GAP_MATCH},
    {"Contiguous", TEXT_JOIN_MATCH_MATCH, TEXT_JOIN_MATCH_MATCH},
};

static bool add_stage(TokenizerBuilder *builder, const Pattern *pattern, uint32_t rules) {
  Arena *arena = builder->arena;
  PatternAutomaton automaton;
  if (!pattern || !pattern_compile(arena, pattern, &automaton, builder->error)) return false;
  Bytes body = {0};
  tokenizer_write_word(arena, &body, rules);
  tokenizer_write_word(arena, &body, automaton.columns);
  tokenizer_write_array(arena, &body, automaton.classes.runs.items, automaton.classes.runs.count,
                        sizeof(uint32_t));
  tokenizer_write_array(arena, &body, automaton.transitions.items, automaton.transitions.count,
                        sizeof(uint16_t));
  tokenizer_write_stage(builder, PHASE_PRE_TOKENIZER, TEXT_STAGE_SPLIT, body);
  return true;
}

static const Pattern *read_pattern(TokenizerBuilder *builder, json_t *pattern) {
  json_t *regex = json_object_get(pattern, "Regex");
  json_t *source = regex ? regex : json_object_get(pattern, "String");
  const char *text = json_string_value(source);
  if (!text || strlen(text) != json_string_length(source)) {
    fail(builder->error, "its pattern must be a Regex or a String, with no NUL");
    return NULL;
  }
  return regex ? pattern_parse(builder->arena, text, builder->error) : pattern_literal(builder->arena, text);
}

static bool add_split(TokenizerBuilder *builder, json_t *split) {
  const char *behavior = json_string_value(json_object_get(split, "behavior"));
  if (!behavior) return fail(builder->error, "it has no behavior");
  bool invert = json_is_true(json_object_get(split, "invert"));
  for (size_t i = 0; i < COUNT_OF(behaviors); i++) {
    if (strcmp(behavior, behaviors[i].name) != 0) continue;
    const Pattern *pattern = read_pattern(builder, json_object_get(split, "pattern"));
    return add_stage(builder, pattern, invert ? behaviors[i].inverted_rules : behaviors[i].rules);
  }
  return fail(builder->error, "the behavior %s is not supported", behavior);
}

static bool add_digits(TokenizerBuilder *builder, json_t *digits) {
  Pattern digit = {PATTERN_CHARACTER, unicode_flagged(builder->arena, UNICODE_NUMERIC)};
  bool individual = json_is_true(json_object_get(digits, "individual_digits"));
  return add_stage(builder, &digit, individual ? 0 : TEXT_JOIN_MATCH_MATCH);
}

static bool add_whitespace_split(TokenizerBuilder *builder) {
  Pattern space = {PATTERN_CHARACTER, unicode_flagged(builder->arena, UNICODE_SPACE)};
  return add_stage(builder, &space, TEXT_DROP_MATCH);
}

static bool add_bert_split(TokenizerBuilder *builder) {
  Pattern punctuation = {PATTERN_CHARACTER, bert_punctuation_set(builder->arena)};
  return add_whitespace_split(builder) && add_stage(builder, &punctuation, 0);
}

// Its spelling of bytes as characters needs no stage: the vocabulary is turned back into bytes instead.
static bool add_byte_level(TokenizerBuilder *builder, json_t *byte_level) {
  if (json_is_true(json_object_get(byte_level, "add_prefix_space")))
    tokenizer_write_stage(builder, PHASE_PRE_TOKENIZER, TEXT_STAGE_PREFIX_SPACE, (Bytes){0});
  if (json_is_false(json_object_get(byte_level, "use_regex"))) return true;
  return add_stage(builder, pattern_parse(builder->arena, gpt2_regex, builder->error), 0);
}

bool tokenizer_split_before(TokenizerBuilder *builder, const char *mark, bool by_run) {
  Pattern run = {PATTERN_REPEAT, .least = 1, .most = by_run ? PATTERN_UNBOUNDED : 1};
  PUSH(builder->arena, run.parts, pattern_literal(builder->arena, mark));
  return add_stage(builder, &run, TEXT_JOIN_MATCH_GAP);
}

static bool add_metaspace(TokenizerBuilder *builder, json_t *metaspace) {
  json_t *replacement = json_object_get(metaspace, "replacement");
  const char *mark = json_string_value(replacement);
  if (!mark || !mark[0]) return fail(builder->error, "it has no replacement");
  bool first = tokenizer_scheme_is(metaspace, "first"), never = tokenizer_scheme_is(metaspace, "never");
  if (!first && !never && !tokenizer_scheme_is(metaspace, "always"))
    return fail(builder->error, "its prepend_scheme must be always, first or never");
  json_t *space = json_string(" ");
  bool replaced = tokenizer_add_replace(builder, PHASE_PRE_TOKENIZER, space, replacement);
  json_decref(space);
  uint32_t rules = TEXT_PREFIX_UNLESS_PRESENT | (first ? TEXT_PREFIX_FIRST_ONLY : 0);
  const char *doubling = json_string_value(json_object_get(metaspace, "doubling")); // see families.h
  uint32_t doubling_rules = doubling && !strcmp(doubling, "first") ? TEXT_PREFIX_FIRST_ONLY : 0;
  return replaced &&
         (!doubling || tokenizer_add_prefix(builder, PHASE_PRE_TOKENIZER, replacement, doubling_rules)) &&
         (never || tokenizer_add_prefix(builder, PHASE_PRE_TOKENIZER, replacement, rules)) &&
         (json_is_false(json_object_get(metaspace, "split")) || tokenizer_split_before(builder, mark, false));
}

static bool add_step(TokenizerBuilder *builder, json_t *step) {
  const char *type = tokenizer_type(step);
  if (tokenizer_type_is(step, "Sequence")) {
    json_t *steps = json_object_get(step, "pretokenizers");
    for (size_t i = 0; i < json_array_size(steps); i++)
      if (!add_step(builder, json_array_get(steps, i))) return false;
    return true;
  }
  if (builder->is_byte_level)
    return fail(builder->error, "the pre-tokenizer %s after ByteLevel is not supported", type);
  bool added;
  if (tokenizer_type_is(step, "Split")) {
    added = add_split(builder, step);
  } else if (tokenizer_type_is(step, "Digits")) {
    added = add_digits(builder, step);
  } else if (tokenizer_type_is(step, "WhitespaceSplit")) {
    added = add_whitespace_split(builder);
  } else if (tokenizer_type_is(step, "BertPreTokenizer")) {
    added = add_bert_split(builder);
  } else if (tokenizer_type_is(step, "Metaspace")) {
    added = add_metaspace(builder, step);
  } else if (tokenizer_type_is(step, "ByteLevel")) {
    added = add_byte_level(builder, step);
    builder->is_byte_level = true;
  } else {
    return fail(builder->error, "the pre-tokenizer %s is not supported", type);
  }
  return added || fail_within(builder->error, "the pre-tokenizer %s", type);
}

bool tokenizer_read_pre_tokenizer(TokenizerBuilder *builder, json_t *pre_tokenizer) {
  return !pre_tokenizer || json_is_null(pre_tokenizer) || add_step(builder, pre_tokenizer);
}
