#include "compiler/calibration/sensitivity.h"

#include "compiler/backend/importance.h"
#include "compiler/base/numbers.h"
#include "compiler/base/parallel.h"
#include "compiler/quant/strip.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLE_ROWS = 16 * STRIP_ROWS };

const char *const CANDIDATES[CANDIDATE_COUNT] = {"q4", "q5", "q6", "q8"};

double candidate_bits(size_t candidate) {
  return 8.0 * strip_layout(format_find(CANDIDATES[candidate]), 1).size / (STRIP_ROWS * TILE_COLUMNS);
}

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
  const float *importance = importance_of(survey->importance, op->weight);
  if (importance) {
    padded = memcpy(NEW(arena, float, round_up(columns, TILE_COLUMNS)), importance, columns * sizeof *padded);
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

// The weight that this one's rows are interleaved with in a pack, if that comes first.
static const Weight *partner_before(const Plan *plan, const Weight *weight) {
  for (size_t i = 0; i < plan->matrices.count; i++) {
    const Matrix *matrix = plan->matrices.items[i];
    for (const MatrixPart *part = matrix->parts; part < matrix->parts + matrix->part_count; part++)
      if (part->weight == weight && part_is_second(part)) return part[-1].weight;
  }
  return NULL;
}

static void list_groups(Arena *arena, const Graph *graph, Ranking *ranking) {
  Plan plan = graph_plan(graph, (PlanOptions){.fuses = true});
  for (size_t i = 0; i < graph->ops.count; i++) {
    const Op *op = graph->ops.items[i];
    if (op->kind != OP_GATHER && (op->kind != OP_LINEAR || op->weight == graph->ops.items[0]->weight))
      continue;
    const Weight *partner = partner_before(&plan, op->weight);
    size_t index = 0;
    while (index < ranking->groups.count && ranking->groups.items[index].weights.items[0] != partner) index++;
    if (index == ranking->groups.count) PUSH(arena, ranking->groups, (TensorGroup){0});
    TensorGroup *group = &ranking->groups.items[index];
    PUSH(arena, group->weights, op->weight);
    group->size += (double)op->weight->rows * op->weight->columns;
  }
}

static int compare_groups(const void *a, const void *b) {
  const TensorGroup *first = a, *second = b;
  double order = second->kl[0] / second->size - first->kl[0] / first->size;
  return order ? (order > 0) - (order < 0)
               : strcmp(first->weights.items[0]->name, second->weights.items[0]->name);
}

bool sensitivity_rank(Job *job, const Interpreter *interpreter, const Importance *importance,
                      const Curvature *curvatures, Ranking *ranking, Error *error) {
  *ranking = (Ranking){0};
  list_groups(&job->arena, &interpreter->graph, ranking);
  Survey survey = {interpreter, importance, curvatures, ranking->groups.items};
  if (!parallel_for(interpreter->threads, ranking->groups.count, 0, survey_group, &survey, error))
    return false;
  if (survey.groups) qsort(survey.groups, ranking->groups.count, sizeof *survey.groups, compare_groups);
  return true;
}

static double upgrade_bits(const TensorGroup *group) {
  return group->size * (candidate_bits(group->chosen + 1) - candidate_bits(group->chosen));
}

// The step up that saves most KL for each bit, among those that fit. NULL if none does.
static TensorGroup *best_upgrade(const Ranking *ranking, double spare_bits) {
  TensorGroup *best = NULL;
  double best_gain = -INFINITY;
  for (size_t i = 0; i < ranking->groups.count; i++) {
    TensorGroup *group = &ranking->groups.items[i];
    if (group->chosen + 1 == CANDIDATE_COUNT || upgrade_bits(group) > spare_bits) continue;
    double gain = (group->kl[group->chosen] - group->kl[group->chosen + 1]) / upgrade_bits(group);
    if (gain <= best_gain) continue;
    best = group;
    best_gain = gain;
  }
  return best;
}

// Each further bit saves less than the one before, so taking the best step each time is all but optimal.
void sensitivity_choose(Ranking *ranking, double bits) {
  double size = 0;
  for (size_t i = 0; i < ranking->groups.count; i++) size += ranking->groups.items[i].size;
  double spent = size * candidate_bits(0);
  for (TensorGroup *group; (group = best_upgrade(ranking, size * bits - spent)); group->chosen++)
    spent += upgrade_bits(group);
  ranking->bits = spent / size;
  for (size_t i = 0; i < ranking->groups.count; i++)
    ranking->kl += ranking->groups.items[i].kl[ranking->groups.items[i].chosen];
}
