// Fuzzes the files that the programs read, and the tables and bytecode that the compiler makes of them.
#include "compiler/backend/model.h"
#include "compiler/gates/settings.h"
#include "compiler/recipe/draft.h"
#include "compiler/template/assets.h"
#include "compiler/template/jinja.h"
#include "runtime/embedded/chat/template/interpreter.h"
#include "runtime/embedded/chat/template/request.h"
#include "runtime/embedded/core/base.h"
#include "runtime/embedded/text/tokenizer.h"
#include "runtime/fetch/manifest.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/jobs.h"

#include <stdlib.h>
#include <string.h>

static const char TEXT[] = "Hi, it's 1234  e\xcc\x81\xe4\xb8\xad\xf0\x9f\x98\x80\r\n<s><|im_end|> the\xff ";
static const char REQUEST[] =
    "{\"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"f\", \"parameters\": {}}}],"
    " \"messages\": [{\"role\": \"system\", \"content\": \" a \"}, {\"role\": \"user\", \"content\": "
    "\"\\u00e9\"},"
    " {\"role\": \"assistant\", \"content\": \"<think>b</think>c\", \"tool_calls\": [{\"function\":"
    " {\"name\": \"f\", \"arguments\": {\"x\": [1, 2.5, null]}}}]}, {\"role\": \"tool\", \"content\": "
    "\"d\"}]}";

// A section that opens must be safe to use, however wrong its answers.
static bool encode(const void *section, size_t section_size, const char *text, size_t size) {
  TextTokenizer tokenizer;
  if (text_open(&tokenizer, section, section_size, NULL)) return false;
  TextTokens tokens = {0};
  TextRange plain = {size / 4, size / 2};
  EXPECT(text_encode(&tokenizer, NULL, text, size, &plain, 1, &tokens, NULL) == INGOT_OK);
  for (size_t i = 0; i < tokens.count; i++) {
    EXPECT(tokens.ids[i] < tokenizer.token_count);
    const char *bytes = text_token_bytes(&tokenizer, tokens.ids[i], &size);
    fuzz_touch(bytes, size);
  }
  ingot_release(NULL, tokens.ids);
  return true;
}

static ingot_status render(const void *section, size_t size) {
  ingot_chat_request request = {
      .json = REQUEST, .json_size = sizeof REQUEST - 1, .now = &(struct tm){.tm_mday = 1}};
  ingot_error error;
  Vm vm = vm_start(&request, (ingot_allocator){0}, &error);
  vm.steps_left = vm.memory_left = 1 << 18; // many inputs loop for ever
  template_run(&vm, section, size, request_variables(&vm, &request));
  vm_finish(&vm);
  return vm.status;
}

static bool fuzz_tables(const char *data, size_t size) { return encode(data, size, TEXT, sizeof TEXT - 1); }

static bool fuzz_bytecode(const char *data, size_t size) { return render(data, size) != INGOT_ERROR_PACK; }

// Arguments: tokenizer.json files. The input's length picks one.
static bool fuzz_text(const char *data, size_t size) {
  static Arena arena;
  static LIST(Tokenizer) tokenizers;
  for (size_t i = tokenizers.count; fuzz_arguments[i]; i++) {
    PUSH(&arena, tokenizers, (Tokenizer){0});
    EXPECT(tokenizer_compile_file(&arena, fuzz_arguments[i], &tokenizers.items[i], &(Error){0}));
  }
  EXPECT(tokenizers.count);
  const Bytes *section = &tokenizers.items[size % tokenizers.count].section;
  EXPECT(encode(section->items, section->count, data, size));
  return true;
}

static bool fuzz_jinja(const char *data, size_t size) {
  Arena arena = {0};
  JinjaProgram program = {"input", arena_format(&arena, "%.*s", (int)size, data)};
  Bytes section;
  bool is_compiled = jinja_compile(&arena, &program, 1, NULL, &section, &(Error){0});
  EXPECT(!is_compiled || render(section.items, section.count) != INGOT_ERROR_PACK);
  arena_free(&arena);
  return is_compiled;
}

static bool fuzz_manifest(const char *data, size_t size) {
  json_t *json = NULL;
  ManifestPack pack = {0};
  if (manifest_parse("input", data, size, &json, NULL)) return false;
  bool is_read = !manifest_read_pack("input", json, &pack, NULL);
  if (is_read) {
    uint64_t covered = 0;
    for (size_t i = 0; i < pack.piece_count; i++) covered += pack.pieces[i].size;
    EXPECT(covered == pack.size);
  }
  free(pack.pieces);
  json_decref(json);
  return is_read;
}

static bool read_drafter(Recipe *recipe, const Model *model, Error *error) {
  TensorSource *source = draft_tensors(recipe->draft, error);
  if (!source) return false;
  BackendOptions options = {.draft = &recipe->draft->config, source, recipe->draft->format};
  bool is_read = drafter_build(&recipe->job->arena, &options, model, &(Model){0}, error);
  source_close(source);
  return is_read;
}

static bool read_weights(Recipe *recipe, Error *error) {
  TensorSource *source = recipe_tensors(recipe, error);
  if (!source) return false;
  Arena *arena = &recipe->job->arena;
  bool is_read = true;
  for (size_t i = 0; is_read && i < source->tensors.count; i++) {
    const SourceTensor *tensor = &source->tensors.items[i];
    if (tensor->rows)
      is_read = source_read(source, tensor, tensor->rows - 1, 1, NEW(arena, float, tensor->columns), error);
  }
  BackendOptions options = recipe_backend_options(recipe);
  Model model;
  is_read = is_read && model_build(arena, &options, source, &model, error) &&
            (!recipe->draft || read_drafter(recipe, &model, error));
  source_close(source);
  return is_read;
}

static bool read_text(Recipe *recipe, Error *error) {
  TextAssets text;
  if (!text_assets_compile(recipe, &text, error)) return false;
  const Bytes *tables = &text.tokenizer.section, *bytecode = &text.template_section;
  EXPECT(!text.has_tokenizer || encode(tables->items, tables->count, TEXT, sizeof TEXT - 1));
  EXPECT(!bytecode->count || render(bytecode->items, bytecode->count) != INGOT_ERROR_PACK);
  return true;
}

// Arguments: the file that the input becomes, and the recipe or checkpoint that leads to that file.
// It is read as far as a compile goes before it makes kernels.
static bool fuzz_checkpoint(const char *data, size_t size) {
  write_file(fuzz_arguments[0], data, size);
  Job job = quiet_job();
  Recipe recipe = {0};
  Error error = {""};
  bool is_read = recipe_open(&job, &(RecipeRequest){fuzz_arguments[1]}, &recipe, &error) &&
                 verify_settings_to_carry(&recipe, &(const char *){0}, &error) &&
                 read_text(&recipe, &error) && read_weights(&recipe, &error);
  EXPECT(is_read || error.message[0]);
  recipe_close(&recipe);
  job_free(&job);
  return is_read;
}

// A recipe's paths must not lead to the rest of the machine.
static bool fuzz_recipe(const char *data, size_t size) {
  return !memchr(data, '/', size) && fuzz_checkpoint(data, size);
}

const FuzzTarget FUZZ_TARGETS[] = {
    {"checkpoint", fuzz_checkpoint}, {"recipe", fuzz_recipe},
    {"tables", fuzz_tables},         {"text", fuzz_text},
    {"jinja", fuzz_jinja},           {"bytecode", fuzz_bytecode},
    {"manifest", fuzz_manifest},     {0},
};
