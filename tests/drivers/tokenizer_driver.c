// Lets tests/text/test_tokenizer.py drive both halves of the tokenizer without building a pack.
//
//   compile JSON SECTION   writes the section, and prints the ids that go before a raw prompt
//   find JSON TEXT         prints the id of the token with this text, or "none"
//   describe SECTION       prints each id's flags and bytes
//   encode SECTION         reads "SIZE RANGES BEGIN END ...\nTEXT" records and prints a line of ids for each
//   damage SECTION TEXT    opens and uses spoiled copies; prints how many were refused and accepted
//   starve SECTION TEXT    fails each allocation in turn; prints how many there were
// In place of JSON, a file named *.gguf will do.
#include "compiler/base/path.h"
#include "compiler/tokenizer/tokenizer.h"
#include "compiler/tokenizer/tokenizer_gguf.h"
#include "compiler/weights/gguf_header.h"
#include "runtime/embedded/core/base.h"
#include "runtime/embedded/text/tokenizer.h"

#include <stdlib.h>
#include <string.h>

static Arena arena;

static void expect(bool condition, const char *message) {
  if (condition) return;
  fprintf(stderr, "%s\n", message);
  exit(1);
}

// Exactly `size` bytes on the heap, so that AddressSanitizer sees any read past them.
static void *read_exactly(FILE *file, size_t size) {
  void *data = malloc(size ? size : 1);
  expect(data && fread(data, 1, size, file) == size, "cannot read the input");
  return data;
}

static uint32_t *read_section(const char *path, size_t *size) {
  FILE *file = fopen(path, "rb");
  expect(file && fseek(file, 0, SEEK_END) == 0, "cannot open the section");
  *size = (size_t)ftell(file);
  rewind(file);
  uint32_t *section = read_exactly(file, *size);
  fclose(file);
  return section;
}

static void print_ids(const uint32_t *ids, size_t count) {
  for (size_t i = 0; i < count; i++) printf("%u ", ids[i]);
  putchar('\n');
}

static void describe(const TextTokenizer *tokenizer) {
  for (uint32_t id = 0; id <= tokenizer->token_count; id++) { // and one past the last
    size_t size;
    const char *bytes = text_token_bytes(tokenizer, id, &size);
    printf("%d%d", text_has_token(tokenizer, id), text_is_special(tokenizer, id));
    for (size_t i = 0; i < size; i++) printf("%02x", (uint8_t)bytes[i]);
    putchar('\n');
  }
}

static void encode(const TextTokenizer *tokenizer) {
  size_t size;
  size_t count;
  while (scanf("%zu %zu", &size, &count) == 2) {
    TextRange *plain = NEW(&arena, TextRange, count);
    for (size_t i = 0; i < count; i++)
      expect(scanf("%zu %zu", &plain[i].begin, &plain[i].end) == 2, "bad range");
    expect(getchar() == '\n', "bad record");
    char *text = read_exactly(stdin, size);
    TextTokens tokens = {0};
    ingot_error error;
    ingot_status status = text_encode(tokenizer, NULL, text, size, plain, count, &tokens, &error);
    free(text);
    expect(status == INGOT_OK, error.message);
    print_ids(tokens.ids, tokens.count);
    ingot_release(NULL, tokens.ids);
  }
}

// Whether the section opens. If it does, it must be safe to use, however wrong its answers.
static bool survives(const void *section, size_t size, const char *text) {
  TextTokenizer tokenizer;
  if (text_open(&tokenizer, section, size, NULL) != INGOT_OK) return false;
  TextTokens tokens = {0};
  TextRange plain = {1, 4};
  expect(text_encode(&tokenizer, NULL, text, strlen(text), &plain, 1, &tokens, NULL) == INGOT_OK,
         "cannot encode");
  for (size_t i = 0; i < tokens.count; i++)
    expect(tokens.ids[i] < tokenizer.token_count, "an id is too large");
  ingot_release(NULL, tokens.ids);
  for (uint32_t id = 0; id < tokenizer.token_count; id++) {
    size_t length;
    size_t offset = (size_t)(text_token_bytes(&tokenizer, id, &length) - (const char *)section);
    expect(offset <= size && length <= size - offset, "a token lies outside the section");
  }
  return true;
}

static void damage(uint32_t *section, size_t size, const char *text) {
  size_t outcomes[2] = {0};
  for (uint32_t *word = section; word < section + size / 4; word++) {
    uint32_t original = *word;
    uint32_t values[] = {0,         1, original - 1, original + 1, original + 0x10000, original ^ 0x80008000,
                         UINT32_MAX};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
      *word = values[i];
      outcomes[survives(section, size, text)]++;
    }
    *word = original;
  }
  for (size_t kept = 1; kept < size; kept += 3) {
    void *cut = malloc(kept);
    expect(cut, "out of memory");
    expect(!survives(memcpy(cut, section, kept), kept, text), "a section that was cut short opened");
    free(cut);
  }
  printf("%zu %zu\n", outcomes[false], outcomes[true]);
}

typedef struct {
  size_t allowed, live;
} Ration;

static void *rationed_reallocate(void *user, void *block, size_t size) {
  Ration *ration = user;
  if (!size) {
    ration->live--;
    free(block);
    return NULL;
  }
  if (!ration->allowed) return NULL;
  ration->allowed--;
  ration->live += !block;
  return realloc(block, size);
}

static void starve(const TextTokenizer *tokenizer, const char *text) {
  for (size_t allowed = 0;; allowed++) {
    Ration ration = {allowed, 0};
    ingot_allocator allocator = {rationed_reallocate, &ration};
    TextTokens tokens = {0};
    ingot_status status =
        text_encode(tokenizer, &allocator, text, strlen(text), &(TextRange){1, 2}, 1, &tokens, NULL);
    ingot_release(&allocator, tokens.ids);
    expect(ration.live == 0, "memory leaked");
    if (status == INGOT_OK) {
      printf("%zu\n", allowed);
      return;
    }
    expect(status == INGOT_ERROR_MEMORY && tokens.count == 0, "a failure was not clean");
  }
}

static bool compile_gguf(const char *path, Tokenizer *tokenizer, Error *error) {
  Job job = {0};
  GgufHeader header;
  json_t *json =
      gguf_read_header(&job, path, &header, error) ? tokenizer_from_gguf(header.metadata, error) : NULL;
  bool compiled = json && tokenizer_compile(&arena, json, tokenizer, error);
  json_decref(json);
  job_free(&job);
  return compiled;
}

static void run_compiler(const char *command, const char *path, const char *argument) {
  Tokenizer tokenizer = {0};
  Error error;
  expect(path_ends_with(path, ".gguf") ? compile_gguf(path, &tokenizer, &error)
                                       : tokenizer_compile_file(&arena, path, &tokenizer, &error),
         error.message);
  if (strcmp(command, "compile") == 0) {
    FILE *file = fopen(argument, "wb");
    expect(file && fwrite(tokenizer.section.items, tokenizer.section.count, 1, file) == 1 &&
               fclose(file) == 0,
           "cannot write the section");
    print_ids(tokenizer.prefix_ids, tokenizer.prefix_count);
    return;
  }
  uint32_t id;
  bool found = tokenizer_find(&tokenizer, argument, &id) && tokenizer_token(&tokenizer, id);
  puts(found ? arena_format(&arena, "%u", id) : "none");
}

static void run_runtime(const char *command, const char *path, const char *text) {
  size_t size;
  uint32_t *section = read_section(path, &size);
  TextTokenizer tokenizer;
  ingot_error error;
  expect(text_open(&tokenizer, section, size, &error) == INGOT_OK, error.message);
  if (strcmp(command, "describe") == 0) describe(&tokenizer);
  if (strcmp(command, "encode") == 0) encode(&tokenizer);
  if (strcmp(command, "damage") == 0) damage(section, size, text);
  if (strcmp(command, "starve") == 0) starve(&tokenizer, text);
  free(section);
}

int main(int argc, char **argv) {
  expect(argc >= 3, "usage: tokenizer_driver COMMAND FILE [ARGUMENT]");
  const char *argument = argc > 3 ? argv[3] : "";
  if (strcmp(argv[1], "compile") == 0 || strcmp(argv[1], "find") == 0)
    run_compiler(argv[1], argv[2], argument);
  else
    run_runtime(argv[1], argv[2], argument);
  arena_free(&arena);
  return 0;
}
