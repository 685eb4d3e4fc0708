#include "runtime/cli/cli.h"
#include "runtime/cli/input.h"
#include "runtime/cli/model_flags.h"
#include "runtime/cli/npy.h"
#include "runtime/cli/overwrite.h"
#include "runtime/cli/packs.h"

// Asks for one step's rows at a time, so that memory does not grow with the text.
static void save_scores(ingot_session *session, const uint32_t *tokens, size_t count, size_t prefix,
                        const char *path) {
  const ingot_model_info *model = describe_model(session);
  size_t vocabulary = ingot_pack_describe(model->pack)->vocabulary_size;
  size_t step = model->score_rows ? model->score_rows : 1;
  if (count > model->context)
    die(EXIT_FAILURE, "there are %zu tokens, but the context holds %u", count, model->context);
  float *logits = resize(NULL, step * vocabulary, sizeof *logits);
  NpyFile npy = {path, .columns = vocabulary};
  for (size_t done = prefix; done < count; done += step) {
    size_t rows = count - done < step ? count - done : step;
    ingot_error error;
    check(ingot_session_score(session, tokens, done + rows, rows, logits, &error), &error);
    npy_append(&npy, logits, rows);
  }
  npy_close(&npy);
  free(logits);
}

int command_score(int argc, char **argv) {
  ModelFlags model = {0};
  const char *ids = NULL;
  const char *logits = NULL;
  Count prefix = {0};
  const Option options[] = {
      {"tokens", OPTION_TEXT, &ids, "1,2,3", "the ids; - reads them from standard input"},
      {"prefix", OPTION_COUNT, &prefix, "N", "read the first N ids without scoring them"},
      {"logits", OPTION_TEXT, &logits, "F.npy", "where to save a row for each other id"},
      MODEL_OPTIONS(model),
      {NULL},
  };
  const char *path = parse_with_operand(argc, argv, "a pack", options);
  if (!ids || !logits) die(EXIT_USAGE, "score needs --tokens and --logits");
  refuse_to_overwrite(logits, path, NULL);
  size_t count;
  uint32_t *tokens = parse_tokens(ids, &count);
  if (prefix.value >= count) die(EXIT_USAGE, "there are no tokens to score");

  ingot_pack *pack = open_pack(path, model.verbose);
  ingot_session *session = open_session(pack, &model);
  save_scores(session, tokens, count, prefix.value, logits);
  close_session(session);
  ingot_pack_close(pack);
  free(tokens);
  return EXIT_SUCCESS;
}
