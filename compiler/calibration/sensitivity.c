#include "compiler/calibration/sensitivity.h"

#include "compiler/backend/importance.h"
#include "compiler/base/numbers.h"
#include "compiler/base/parallel.h"
#include "compiler/quant/strip.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLE_ROWS = 8 * STRIP_ROWS };

typedef struct {
  const Interpreter *interpreter;
  const Importance *importance;
  const Curvature *curvatures;
  TensorGroup *groups;
} Survey;

// Reads rows in proportion to their curvature, which makes each stand for an equal part of the total.
static bool read_sample(const Survey *survey, const Op *op, double total, float *sample, Error *error) {
  const TensorSource *source = survey->interpreter->source;
  const Weight *weight = op->weight;
  const double *shares = survey->curvatures[op->index].rows;
  double passed = shares[0];
  for (size_t i = 0, row = 0; i < SAMPLE_ROWS; i++) {
    while (row + 1 < weight->rows && passed < ((double)i + 0.5) * total / SAMPLE_ROWS)
      passed += shares[++row];
    if (!source_read(source, source_find(source, weight->name), row, 1, sample + i * weight->columns, error))
      return false;
  }
  return true;
}

// The squared errors of a strip's worth of rows, each weighted by its column's curvature.
static double rounding_cost(Strip *strip, const float *rows, const float *importance,
                            const double *curvature) {
  memset(strip->values, 0, sizeof(float) * STRIP_ROWS * strip->width);
  for (size_t row = 0; row < STRIP_ROWS; row++) {
    memcpy(strip->values + row * strip->width, rows + row * strip->columns, strip->columns * sizeof *rows);
    strip->importance[row] = importance;
  }
  strip_quantize(strip);
  strip_dequantize(strip);
  double cost = 0;
  for (size_t row = 0; row < STRIP_ROWS; row++) {
    for (size_t i = 0; i < strip->columns; i++) {
      double difference = strip->values[row * strip->width + i] - rows[row * strip->columns + i];
      cost += curvature[i] * difference * difference;
    }
  }
  return cost;
}

static bool add_costs(Arena *arena, const Survey *survey, const Op *op, TensorGroup *group, Error *error) {
  const Curvature *curvature = &survey->curvatures[op->index];
  size_t columns = op->weight->columns;
  double total = 0;
  for (size_t row = 0; row < op->weight->rows; row++) total += curvature->rows[row];
  float *sample = NEW(arena, float, SAMPLE_ROWS *columns), *padded = NULL;
  if (!read_sample(survey, op, total, sample, error)) return false;
  const float *importance = survey->importance ? importance_of(survey->importance, op->weight) : NULL;
  if (importance || (!survey->importance && op->kind == OP_LINEAR)) {
    padded = NEW(arena, float, round_up(columns, TILE_COLUMNS));
    for (size_t i = 0; i < columns; i++)
      padded[i] = importance ? importance[i] : (float)curvature->columns[i];
    importance_normalize(padded, columns);
  }
  Strip *strip = strip_new(arena, columns);
  for (size_t i = 0; i < CANDIDATE_COUNT; i++) {
    strip_begin(strip, format_find(CANDIDATES[i]), columns);
    for (size_t row = 0; row < SAMPLE_ROWS; row += STRIP_ROWS)
      group->kl[i] +=
          total / SAMPLE_ROWS * rounding_cost(strip, sample + row * columns, padded, curvature->columns);
    if (!isfinite(group->kl[i]))
      return fail(error, "%s or its gradient is NaN or too large", op->weight->name);
  }
  return true;
}

// A tied matrix costs once as the embedding and once as the head.
static bool survey_group(void *user, size_t index, float *scratch, Error *error) {
  (void)scratch;
  const Survey *survey = user;
  const Graph *graph = &survey->interpreter->graph;
  TensorGroup *group = &survey->groups[index];
  Arena arena = {0};
  bool done = true;
  for (size_t i = 0; i < group->weights.count; i++)
    for (size_t op = 0; done && op < graph->ops.count; op++)
      if (graph->ops.items[op]->weight == group->weights.items[i])
        done = add_costs(&arena, survey, graph->ops.items[op], group, error);
  arena_free(&arena);
  return done;
}

static TensorGroup *group_with(const Ranking *ranking, const Weight *weight) {
  for (TensorGroup *group = ranking->groups.items; group < END_OF(ranking->groups); group++)
    for (size_t i = 0; i < group->weights.count; i++)
      if (group->weights.items[i] == weight) return group;
  return NULL;
}

static bool is_ranked(const Weight *weight, Budget budget) {
  return !weight->is_never_quantized &&
         !(budget.quantization && format_requested(budget.quantization, weight->name));
}

static void list_groups(Arena *arena, const Graph *graph, Budget budget, Ranking *ranking) {
  Plan plan = graph_plan(graph, (PlanOptions){.fuses = true});
  for (size_t i = 0; i < plan.matrices.count; i++) {
    const Matrix *matrix = plan.matrices.items[i];
    for (const MatrixPart *part = matrix->parts; part < matrix->parts + matrix->part_count; part++) {
      if (!is_ranked(part->weight, budget) || group_with(ranking, part->weight)) continue;
      bool joins =
          part > matrix->parts && (budget.needs_few_kernels || matrix_partner(matrix, part) == part - 1);
      TensorGroup *group = joins ? group_with(ranking, part[-1].weight) : NULL;
      if (!group) {
        PUSH(arena, ranking->groups, (TensorGroup){0});
        group = END_OF(ranking->groups) - 1;
      }
      PUSH(arena, group->weights, part->weight);
      group->size += (double)part->weight->rows * part->weight->columns;
    }
  }
}

static int compare_groups(const void *a, const void *b) {
  const TensorGroup *first = a, *second = b;
  double order = second->kl[FOUR_BITS] / second->size - first->kl[FOUR_BITS] / first->size;
  return order ? (order > 0) - (order < 0)
               : strcmp(first->weights.items[0]->name, second->weights.items[0]->name);
}

bool sensitivity_rank(Job *job, const Interpreter *interpreter, const Curvature *curvatures, Budget budget,
                      Ranking *ranking, Error *error) {
  *ranking = (Ranking){&interpreter->graph};
  list_groups(&job->arena, &interpreter->graph, budget, ranking);
  Survey survey = {interpreter, budget.importance, curvatures, ranking->groups.items};
  if (!survey.groups) return true;
  if (!parallel_for(interpreter->threads, ranking->groups.count, 0, survey_group, &survey, error))
    return false;
  ranking->bits =
      allocate_bits(&job->arena, survey.groups, ranking->groups.count, budget.bits, budget.needs_few_kernels);
  for (const TensorGroup *group = survey.groups; group < END_OF(ranking->groups); group++)
    ranking->kl += group->kl[group->chosen];
  qsort(survey.groups, ranking->groups.count, sizeof *survey.groups, compare_groups);
  return true;
}
