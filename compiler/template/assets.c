#include "compiler/template/assets.h"

#include "compiler/base/path.h"
#include "compiler/template/reply_syntax.h"
#include "compiler/template/stops.h"
#include "compiler/tokenizer/tokenizer_gguf.h"
#include "compiler/weights/contents.h"
#include "compiler/weights/gguf.h"

#include <string.h>

static bool refuse_sentencepiece_file(const char *name, Error *error) {
  return fail(
      error,
      "%s: Ingot reads tokenizer.json, not SentencePiece's tokenizer.model; name the base model's with the "
      "recipe's `tokenizer`, or write one with transformers' AutoTokenizer and save_pretrained()",
      name);
}

static bool find_tokenizer(Checkpoint *source, bool named, const char **path, Error *error) {
  if (named && source->file && path_ends_with(source->file, ".model"))
    return refuse_sentencepiece_file(source->name, error);
  if (named && source->file)
    return (*path = checkpoint_listed_file(source, NULL, source->file, error)) != NULL;
  if (!checkpoint_file(source, "tokenizer.json", path, error)) return false;
  if (*path) return true;
  if (!named && !checkpoint_refuse_foreign(source, error)) return false;
  if (!checkpoint_file(source, "tokenizer.model", path, error)) return false;
  if (*path) return refuse_sentencepiece_file(source->name, error);
  return fail(error,
              "%s has no tokenizer.json; name one with the recipe's `tokenizer`, or set `tokenizer: none` "
              "(--set tokenizer=none) for a pack that is driven by token ids only",
              source->name);
}

// Rows without a token are masked, so the tokenizer already says what active_vocab_size says.
static bool check_vocabulary(const Recipe *recipe, uint32_t token_count, Error *error) {
  uint32_t rows = recipe->model.vocab_size, active = rows;
  Field field = field_get(recipe->root, "active_vocab_size");
  if (!field_integer(field, 1, rows, &active, error)) return false;
  return active >= token_count ||
         field_fail(field, error, "is %u, but there are %u tokens", active, token_count);
}

static json_t *read_tokenizer(Checkpoint *source, bool named, const char **path, Error *error) {
  if (source->gguf) {
    *path = source->gguf->path;
    json_t *json = tokenizer_from_gguf(source->gguf->metadata, error);
    if (!json) fail_within(error, "%s", *path);
    return json ? job_keep(source->job, json) : NULL;
  }
  if (!find_tokenizer(source, named, path, error)) return NULL;
  const char *text = job_read_text(source->job, *path, error);
  return text ? job_parse_json(source->job, *path, text, JSON_ALLOW_NUL, error) : NULL;
}

static bool compile_tokenizer(Recipe *recipe, Checkpoint *source, bool named, TextAssets *assets,
                              Error *error) {
  const char *path = NULL;
  json_t *json = read_tokenizer(source, named, &path, error);
  if (!json) return false;
  if (!tokenizer_compile(&recipe->job->arena, json, &assets->tokenizer, error))
    return fail_within(error, "%s", path);
  assets->has_tokenizer = true;
  uint32_t count = assets->tokenizer.token_count;
  if (count > recipe->model.vocab_size)
    return fail(error, "%s has %u tokens, but the model's vocab_size is %u", path, count,
                recipe->model.vocab_size);
  return check_vocabulary(recipe, count, error);
}

// The files that accompany a tokenizer.
static bool read_companions(Checkpoint *source, TemplateSource *files, Error *error) {
  if (!checkpoint_json(source, "tokenizer_config.json", &files->tokenizer_config, error) ||
      !checkpoint_json(source, "special_tokens_map.json", &files->special_tokens_map, error) ||
      !checkpoint_file(source, "chat_template.jinja", &files->jinja_name, error))
    return false;
  if (files->jinja_name) files->jinja = job_read_text(source->job, files->jinja_name, error);
  return !files->jinja_name || files->jinja;
}

static bool compile_one_template(Recipe *recipe, const TemplateSource *source, TextAssets *assets,
                                 Error *error) {
  Arena *arena = &recipe->job->arena;
  ChatTemplate compiled = {0};
  if (!template_compile(arena, source, &assets->tokenizer, &compiled, error)) return false;
  assets->template_section = compiled.section;
  stops_add_from_template(arena, assets, &compiled);
  for (size_t i = 0; i < compiled.notes.count; i++) job_note(recipe->job, compiled.notes.items[i]);
  return true;
}

// WebLLM's conv_config is a patch over conv_template.
static bool compile_conv_template(Recipe *recipe, Field conv, TemplateSource source, TextAssets *assets,
                                  Error *error) {
  Field patch = field_get(recipe->root, "conv_config");
  if (!field_mapping(patch, error)) return false;
  source.conv_template = conv.value;
  if (field_is_set(patch)) {
    json_t *base = json_is_object(conv.value) ? json_copy(conv.value) : json_pack("{sO}", "name", conv.value);
    source.conv_template = job_keep(recipe->job, base);
    json_object_update(base, patch.value);
  }
  return compile_one_template(recipe, &source, assets, error) || fail_within(error, "%s", field_place(conv));
}

// The recipe's chat_template comes first, then its conv_template, then the checkpoint's template. A
// conv_template's stops count in any case.
static bool compile_template(Recipe *recipe, TemplateSource source, TextAssets *assets, Error *error) {
  Field conv = field_get(recipe->root, "conv_template"), own = field_get(recipe->root, "chat_template");
  Field patch = field_get(recipe->root, "conv_config");
  if (stops_are_all_of(conv)) conv = (Field){0};
  if (field_is_set(patch) && !field_is_set(conv))
    return field_fail(patch, error, "needs a conv_template to patch");
  if (field_is_set(conv) && !compile_conv_template(recipe, conv, source, assets, error)) return false;
  if (field_is_word(own, "none")) {
    assets->template_section = (Bytes){0};
    return true;
  }
  if (!field_is_set(own)) {
    if (field_is_set(conv) || compile_one_template(recipe, &source, assets, error)) return true;
    Error cause = *error;
    return fail(error,
                "%s\n(the recipe's chat_template or conv_template replaces the checkpoint's template, and "
                "`chat_template: none` drops it)",
                cause.message);
  }
  if (!field_string(own, &source.jinja, error)) return false;
  source.jinja_name = arena_format(&recipe->job->arena, "%s: chat_template", field_place(own));
  if (recipe_names_file(own)) {
    source.jinja_name = recipe_path(recipe, own, source.jinja);
    source.jinja = job_read_text(recipe->job, source.jinja_name, error);
    if (!source.jinja) return fail_within(error, "%s: chat_template", field_place(own));
  }
  return compile_one_template(recipe, &source, assets, error);
}

// The tokenizer is that of `named`, which may be NULL, or else the adapter's or the checkpoint's. The
// template and the special tokens come from the first of the three that has any.
static bool compile_from(Recipe *recipe, Checkpoint *named, TextAssets *assets, Error *error) {
  Checkpoint *adapter = recipe->adapter ? &recipe->adapter->files : NULL;
  Checkpoint *sources[] = {named, adapter, &recipe->weights};
  bool in_adapter = false;
  if (adapter && !checkpoint_has(adapter, "tokenizer.json", &in_adapter, error)) return false;
  Checkpoint *own = in_adapter ? adapter : &recipe->weights;
  if (!compile_tokenizer(recipe, named ? named : own, named != NULL, assets, error)) return false;
  TemplateSource files = {0};
  for (size_t i = 0; i < COUNT_OF(sources) && !files.tokenizer_config && !files.jinja; i++)
    if (sources[i] && !read_companions(sources[i], &files, error)) return false;
  assets->tokenizer_config = files.tokenizer_config;
  assets->special_tokens_map = files.special_tokens_map;
  if (!compile_template(recipe, files, assets, error)) return false;
  if (!assets->template_section.count && !field_is_set(field_get(recipe->root, "chat_template")))
    job_note(recipe->job, "the model has no chat template, so the pack takes raw prompts only (--raw)");
  return true;
}

static bool check_without_tokenizer(const Recipe *recipe, Error *error) {
  static const char *const KEYS[] = {"chat_template", "conv_template", "conv_config"};
  for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
    Field field = field_get(recipe->root, KEYS[i]);
    if (field_is_set(field) && !field_is_word(field, "none") && !stops_are_all_of(field))
      field_note(field, "is left out of a pack without a tokenizer");
  }
  return check_vocabulary(recipe, recipe->model.vocab_size, error);
}

static bool compile_text(Recipe *recipe, TextAssets *assets, Error *error) {
  Field field = field_get(recipe->root, "tokenizer");
  if (field_is_word(field, "none")) return check_without_tokenizer(recipe, error);
  const char *name = NULL;
  if (!field_string(field, &name, error)) return false;
  if (!name) return compile_from(recipe, NULL, assets, error);
  Checkpoint source;
  bool compiled = checkpoint_open(recipe->job, recipe_path(recipe, field, name), &source, error) &&
                          (!source.file || checkpoint_identify(&source, error))
                      ? compile_from(recipe, &source, assets, error)
                      : fail_within(error, "%s: tokenizer", field_place(field));
  checkpoint_close(&source);
  return compiled;
}

bool text_assets_compile(Recipe *recipe, TextAssets *assets, Error *error) {
  *assets = (TextAssets){0};
  return stops_check_lists(recipe, error) && compile_text(recipe, assets, error) &&
         stops_gather(recipe, assets, error) && reply_syntax_compile(recipe, assets, error);
}
