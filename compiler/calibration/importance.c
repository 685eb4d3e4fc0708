#include "compiler/calibration/importance.h"

#include "compiler/base/arithmetic.h"
#include "compiler/base/output.h"

#include <math.h>

typedef struct {
  Job *job;
  double **sums; // by op
} Tally;

// A window's first token draws the attention that has nowhere to go, and a few of its activations are
// thousands of times the usual. Counted in full, they would decide the scale of every group that they fall
// in; left out, the weights that make them could be clipped. So that token counts for no more than the
// strongest of the others.
static double first_token_weight(const float *values, uint32_t count, size_t width) {
  float first = dot(values, values, width), strongest = 0;
  for (size_t token = 1; token < count; token++) {
    float energy = dot(values + token * width, values + token * width, width);
    if (energy > strongest) strongest = energy;
  }
  return first > strongest ? (double)strongest / first : 1;
}

static void add_squares(void *user, const Op *op, const float *values, uint32_t count) {
  Tally *tally = user;
  size_t width = op->inputs[0]->width, columns = op->weight->columns; // all experts' inputs are pooled
  if (!tally->sums[op->index]) tally->sums[op->index] = NEW(&tally->job->arena, double, columns);
  double *sums = tally->sums[op->index];
  for (size_t token = 0; token < count; token++) {
    double weight = token ? 1 : first_token_weight(values, count, width);
    const float *x = values + token * width;
    for (const float *end = x + width; x < end; x += columns)
      for (size_t i = 0; i < columns; i++) sums[i] += weight * x[i] * x[i];
  }
}

static void report_progress(void *user, uint64_t done, uint64_t total) {
  job_count(((Tally *)user)->job, "measuring activations", done, total, "tokens");
}

bool importance_measure(Job *job, const Interpreter *interpreter, const Span *spans, size_t count,
                        Importance *importance, Error *error) {
  const Graph *graph = &interpreter->graph;
  Tally tally = {job, NEW(&job->arena, double *, graph->ops.count)};
  Observer observer = {.linear_input = add_squares, .progress = report_progress, .user = &tally};
  if (!interpreter_run(interpreter, spans, count, observer, error)) return false;
  *importance = (Importance){graph, NEW(&job->arena, float *, graph->ops.count)};
  for (size_t i = 0; i < count; i++) importance->tokens += spans[i].count;
  for (size_t op = 0; op < graph->ops.count; op++) {
    if (!tally.sums[op]) continue;
    const Weight *weight = graph->ops.items[op]->weight;
    float *means = importance->columns[op] = NEW(&job->arena, float, weight->columns);
    for (size_t i = 0; i < weight->columns; i++) {
      means[i] = (float)(tally.sums[op][i] / (double)importance->tokens);
      if (!isfinite(means[i])) return fail(error, "the input of %s is NaN or infinite", weight->name);
    }
  }
  return true;
}

const float *importance_of(const Importance *importance, const Weight *weight) {
  for (size_t op = 0; op < importance->graph->ops.count; op++)
    if (importance->columns[op] && importance->graph->ops.items[op]->weight == weight)
      return importance->columns[op];
  return NULL;
}

bool importance_write(Job *job, const Importance *importance, const char *path, Error *error) {
  Arena *arena = &job->arena;
  const char *tokens = arena_format(arena, "%llu", (unsigned long long)importance->tokens);
  json_t *header =
      job_keep(job, json_pack("{s{ss ss}}", "__metadata__", "ingot_importance", "1", "tokens", tokens));
  Bytes data = {0};
  for (size_t i = 0; i < importance->graph->weights.count; i++) {
    const Weight *weight = importance->graph->weights.items[i];
    const float *means = importance_of(importance, weight);
    if (!means) continue;
    json_int_t start = (json_int_t)bytes_append(arena, &data, means, weight->columns * sizeof *means);
    json_object_set_new(header, weight->name,
                        json_pack("{ss s[I] s[II]}", "dtype", "F32", "shape", (json_int_t)weight->columns,
                                  "data_offsets", start, (json_int_t)data.count));
  }
  return output_write_safetensors(job, path, header, data, error);
}
