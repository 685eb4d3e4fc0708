// `ingot embed`: a vector for each text, or with a reranker, a score for each against a query.
#include "ingot_embed.h"
#include "runtime/cli/input.h"
#include "runtime/cli/model_flags.h"
#include "runtime/cli/npy.h"
#include "runtime/cli/overwrite.h"
#include "runtime/cli/packs.h"

#include <string.h>

// A blank line is a text too, so that the output's lines stay beside the input's.
static Texts read_lines(void) {
  Texts lines = {0};
  size_t capacity = 0;
  for (char *line; (line = read_input_line()); lines.items[lines.count++] = line)
    if (lines.count == capacity)
      lines.items = resize((void *)lines.items, capacity = 2 * capacity + 64, sizeof *lines.items);
  return lines;
}

static void print_rows(const float *values, size_t rows, size_t width, bool are_scores) {
  for (size_t row = 0; row < rows; row++) {
    for (size_t i = 0; i < width; i++) printf("%s%.9g", i ? "," : are_scores ? "" : "[", *values++);
    puts(are_scores ? "" : "]");
  }
}

static void check_pack(const ingot_pack_info *info, const ingot_embed_request *request) {
  if (!info->embedding_size)
    die(EXIT_FAILURE, "the pack generates text; `ingot embed` needs an embedding model or a reranker");
  if (info->reranks && !request->query) die(EXIT_USAGE, "the pack is a reranker, so it needs a --query");
  if (!info->reranks && request->query)
    die(EXIT_USAGE, "the pack is an embedding model, so it takes no --query");
}

int command_embed(int argc, char **argv) {
  ingot_embed_request request = {sizeof request};
  ModelFlags model = {0};
  Texts given = {0};
  NpyFile npy = {0};
  const Option options[] = {
      {"text", OPTION_TEXTS, &given, "TEXT", "a text; repeat it; by default each line of standard input",
       't'},
      {"query", OPTION_TEXT, &request.query, "TEXT", "for a reranker: what to score the texts against", 'q'},
      {"prompt-name", OPTION_TEXT, &request.prompt_name, "NAME",
       "put this prompt of the pack's before each text"},
      {"dimensions", OPTION_INTEGER, &request.dimensions, "N", "keep the first N numbers of each vector",
       .least = 1, .most = INT32_MAX},
      {"truncate", OPTION_FLAG, &request.truncate, NULL,
       "cut texts that are too long, which are otherwise refused"},
      {"output", OPTION_TEXT, &npy.path, "FILE",
       "write a NumPy .npy file, in place of a line of JSON for each text", 'o'},
      MODEL_OPTIONS(model),
      {NULL},
  };
  const char *path = parse_with_operand(argc, argv, "a pack", options);
  ingot_pack *pack = open_pack(path, model.verbose);
  const ingot_pack_info *info = ingot_pack_describe(pack);
  check_pack(info, &request);
  refuse_to_overwrite(npy.path, path, NULL);
  Texts texts = given.count ? given : read_lines();
  request.texts = texts.items;
  request.count = texts.count;
  npy.columns = request.dimensions && request.dimensions < info->embedding_size ? request.dimensions
                                                                                : info->embedding_size;
  float *vectors = resize(NULL, texts.count + 1, npy.columns * sizeof *vectors);

  ingot_session *session = open_session(pack, &model);
  ingot_error error;
  size_t tokens;
  double start = seconds_now();
  check(ingot_embed(session, &request, vectors, &tokens, &error), &error);
  double seconds = seconds_now() - start;
  if (model.verbose)
    (void)fprintf(stderr, "ingot: %zu texts of %zu tokens in %.3f s, %.0f texts/s\n", texts.count, tokens,
                  seconds, rate((double)texts.count, seconds));
  if (npy.path) {
    npy_append(&npy, vectors, texts.count);
    npy_close(&npy);
  } else {
    print_rows(vectors, texts.count, npy.columns, info->reranks);
  }
  close_session(session);
  ingot_pack_close(pack);
  free(vectors);
  for (size_t i = 0; !given.count && i < texts.count; i++) free((void *)texts.items[i]);
  free((void *)texts.items);
  return EXIT_SUCCESS;
}
