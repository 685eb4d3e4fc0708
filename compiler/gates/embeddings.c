#include "compiler/gates/embeddings.h"

#include "compiler/backend/formats.h"
#include "compiler/backend/simulation.h"
#include "compiler/calibration/calibration.h"
#include "compiler/calibration/samples.h"
#include "ingot_embed.h"
#include "models/embedder.h"
#include "runtime/embedded/core/base.h"

#include <math.h>
#include <string.h>

#define LEAST_COSINE 0.995
#define MOST_LENGTH_ERROR 0.05
#define MOST_SCORE_ERROR 0.03 // of the range of the source's scores, or of 1 if that is more
#define QUERY "Why is the sky blue?"

enum { MOST_TEXTS = 64 };

static const char *const TEXTS[] = {
    "Air scatters short waves of light more than long ones, which is why the sky looks blue.",
    "sky",
    "The ferry leaves at 7:45, and a return ticket costs $12.50.",
    "for (int i = 0; i < n; i++) total += weights[i] * values[i];",
    "Zwölf Boxkämpfer jagen Viktor quer über den großen Sylter Deich.",
    "今天天气很好，我们去公园吧。 Привет, мир! 🙂",
    "At dusk the light takes a longer way through the air. Most of its blue has been scattered aside by the "
    "time "
    "that it arrives, so what is left is orange and red. Dust and smoke deepen the colours, and for a year "
    "after "
    "a large eruption, painters on the other side of the world have recorded evenings of an unusual violet."};

typedef struct {
  Arena *arena;
  const Embedder *embedder;
  BackendOptions backend;
  TextAssets assets;
  TextProcessor processor;
  Names texts;
  Span *spans;
  size_t width;
} Trial;

static bool choose_texts(Job *job, const char *path, Names *texts, Error *error) {
  for (size_t i = 0; !path && i < COUNT_OF(TEXTS); i++) PUSH(&job->arena, *texts, TEXTS[i]);
  const char *line = path ? job_read_text(job, path, error) : "";
  for (size_t size; line && *(line += strspn(line, " \t\n")) && texts->count < MOST_TEXTS; line += size) {
    size = strcspn(line, "\n");
    PUSH(&job->arena, *texts, arena_format(&job->arena, "%.*s", (int)size, line));
  }
  return line && (texts->count || fail(error, "%s is empty", path));
}

static bool encode_plain(const Trial *trial, TextEdges edges, const char *text, Tokens *tokens,
                         Error *error) {
  if (edges.open) text = arena_format(trial->arena, "%s%s%s", edges.open, text, edges.close);
  TextTokens encoded = {0};
  ingot_error cause;
  size_t size = strlen(text);
  ingot_status status =
      text_encode(&trial->processor.tokenizer, NULL, text, size, &(TextRange){0, size}, 1, &encoded, &cause);
  tokens_append(trial->arena, tokens, encoded.ids, encoded.count);
  ingot_release(NULL, encoded.ids);
  return !status || fail(error, "%s", cause.message);
}

// The closing edge is the prompt's, so it stays.
static bool cut_text(const Trial *trial, TextEdges edges, size_t room, Tokens *text, Error *error) {
  if (text->count <= room) return true;
  Tokens edge = {0};
  if (edges.close && !encode_plain(trial, (TextEdges){0}, edges.close, &edge, error)) return false;
  size_t kept = smaller(edge.count, room);
  text->count = room - kept;
  tokens_append(trial->arena, text, edge.items, kept);
  return true;
}

// With the source's tokenizer, so that the gate covers the pack's too.
static bool make_span(const Trial *trial, const char *text, Span *span, Error *error) {
  const Frame *frame =
      trial->embedder->reranks ? &trial->assets.tokenizer.pair : &trial->assets.tokenizer.single;
  Tokens query = {0}, own = {0};
  if ((trial->embedder->reranks && !encode_plain(trial, frame->query, QUERY, &query, error)) ||
      !encode_plain(trial, frame->text, text, &own, error))
    return false;
  size_t around = frame->before.count + frame->between.count + frame->after.count;
  if (around + 2 * query.count >= trial->backend.context)
    return fail(error, "the context is too short to verify");
  if (!cut_text(trial, frame->text, trial->backend.context - around - query.count, &own, error)) return false;
  *span = samples_framed(trial->arena, frame, trial->embedder->reranks, query, own);
  return span->count || fail(error, "the text \"%.60s\" has no tokens", text);
}

static float *interpret(Trial *trial, const TensorSource *source, Error *error) {
  Interpreter interpreter;
  if (!source ||
      !interpreter_open(trial->arena, &trial->backend, source, trial->backend.context, &interpreter, error))
    return NULL;
  trial->width = interpreter.graph.outputs.items->op->width;
  float *vectors = NEW(trial->arena, float, trial->texts.count * trial->width);
  for (size_t i = 0; i < trial->texts.count; i++)
    if (!interpreter_embed(&interpreter, &trial->spans[i], vectors + i * trial->width, error)) return NULL;
  return vectors;
}

static float *simulate(Job *job, Trial *trial, const TensorSource *source, json_t *report, Error *error) {
  TensorSource *rounded = calibration_open(job, &trial->backend, &trial->processor, source, error);
  if (!rounded) return NULL;
  Model model;
  float *vectors = NULL;
  if (model_build_matrices(trial->arena, &trial->backend, rounded, &model, error)) {
    json_object_set_new(report, "quantization", json_string(model_format_names(&model)));
    vectors = interpret(trial, simulation_open(trial->arena, &trial->backend, rounded, error), error);
  }
  source_close(rounded);
  return vectors;
}

static float *run_pack(const Trial *trial, DevicePack *pack, DeviceChoice choice, json_t *report,
                       Error *error) {
  const ingot_pack_info *info = ingot_pack_describe(pack->pack);
  json_object_set_new(report, "quantization", json_string(info->quantization));
  if (info->embedding_size != trial->width || info->reranks != trial->embedder->reranks) {
    fail(error, "%s is not a pack of this source: their outputs have %u and %zu numbers", pack->path,
         info->embedding_size, trial->width);
    return NULL;
  }
  if (!device_load(pack, choice, info->context, error) || !device_describe(pack, report, error)) return NULL;
  float *vectors = NEW(trial->arena, float, trial->texts.count * trial->width);
  ingot_embed_request request = {sizeof request,     trial->texts.items,
                                 trial->texts.count, .query = info->reranks ? QUERY : NULL,
                                 .prompt_name = "",  .truncate = true};
  ingot_error cause;
  if (!ingot_embed(pack->session, &request, vectors, NULL, &cause)) return vectors;
  fail(error, "%s", cause.message);
  json_object_update_new(report, json_pack("{sb so?}", "passed", false, "error", json_string(cause.message)));
  return NULL;
}

static void add_gate(json_t *report, const char *name, bool passed, double value, double limit,
                     const char *detail) {
  json_object_set_new(
      json_object_get(report, "gates"), name,
      json_pack("{sb sf sf ss}", "passed", passed, "value", value, "limit", limit, "detail", detail));
  if (!passed) json_object_set_new(report, "passed", json_false());
}

static void judge_vectors(const Trial *trial, const float *expected, const float *got, json_t *report) {
  double cosine = 1, length_error = 0;
  for (size_t text = 0; text < trial->texts.count; text++) {
    double product = 0, expected_squares = 1e-30, got_squares = 1e-30;
    for (size_t i = 0; i < trial->width; i++, expected++, got++) {
      product += (double)*expected * *got;
      expected_squares += (double)*expected * *expected;
      got_squares += (double)*got * *got;
    }
    cosine = fmin(cosine, isfinite(product) ? product / sqrt(expected_squares * got_squares) : -1);
    length_error = fmax(length_error, fmin(fabs(sqrt(got_squares / expected_squares) - 1), 1));
  }
  add_gate(report, "cosine", cosine >= LEAST_COSINE, cosine, LEAST_COSINE,
           "the least between a text's vector and the source's");
  add_gate(report, "length", length_error <= MOST_LENGTH_ERROR, length_error, MOST_LENGTH_ERROR,
           "the largest relative error of a vector's length");
}

static void judge_scores(const Trial *trial, const float *expected, const float *got, json_t *report) {
  double least = expected[0], most = expected[0], worst = 0;
  for (size_t i = 0; i < trial->texts.count; i++) {
    least = fmin(least, expected[i]);
    most = fmax(most, expected[i]);
    worst = fmax(worst, fmin(fabs((double)got[i] - expected[i]), 1e9));
  }
  worst /= fmax(most - least, 1);
  add_gate(report, "scores", worst <= MOST_SCORE_ERROR, worst, MOST_SCORE_ERROR,
           "the largest error, as a share of the range of the source's scores");
}

static bool prepare(Trial *trial, const VerifyOptions *options, Recipe *recipe, Error *error) {
  if (!text_assets_compile(recipe, &trial->assets, error) ||
      !processor_from_assets(&trial->assets, &trial->processor, error) ||
      !choose_texts(recipe->job, options->text, &trial->texts, error))
    return false;
  if (!trial->assets.has_tokenizer)
    return fail(error, "an embedding model needs its tokenizer to be verified");
  trial->spans = NEW(trial->arena, Span, trial->texts.count);
  for (size_t i = 0; i < trial->texts.count; i++)
    if (!make_span(trial, trial->texts.items[i], &trial->spans[i], error)) return false;
  return true;
}

bool verify_embeddings(const VerifyOptions *options, Recipe *recipe, DevicePack *pack, json_t *report,
                       Error *error) {
  if (options->saved_reference || options->save_reference)
    return fail(error, "an embedding model has no saved reference; give its --weights or --recipe");
  if (!recipe->model.embedder)
    return fail(error, "%s is not a pack of %s, which generates text", pack->path, recipe->weights.name);
  Trial trial = {&recipe->job->arena, recipe->model.embedder, recipe_backend_options(recipe)};
  trial.backend.threads = options->threads;
  if (pack->pack) trial.backend.context = ingot_pack_describe(pack->pack)->context;
  TensorSource *source = prepare(&trial, options, recipe, error) ? recipe_tensors(recipe, error) : NULL;
  const float *expected = interpret(&trial, source, error), *got = NULL;
  if (expected)
    got = pack->pack ? run_pack(&trial, pack, options->choice, report, error)
                     : simulate(recipe->job, &trial, source, report, error);
  if (source) source_close(source);
  if (!got) return false;
  json_object_update_new(report, json_pack("{sb s{} s{}}", "passed", true, "gates", "skipped"));
  (trial.embedder->reranks ? judge_scores : judge_vectors)(&trial, expected, got, report);
  return true;
}
