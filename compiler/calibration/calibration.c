#include "compiler/calibration/calibration.h"

#include "compiler/backend/formats.h"
#include "compiler/backend/importance.h"
#include "compiler/base/build.h"
#include "compiler/base/output.h"
#include "compiler/base/path.h"
#include "compiler/calibration/fingerprint.h"
#include "compiler/calibration/samples.h"
#include "compiler/calibration/sensitivity.h"
#include "compiler/calibration/sweep.h"
#include "compiler/quant/feedback.h"

#include <inttypes.h>

typedef struct {
  size_t gradient_passages, passages;
  uint32_t length; // of a passage, in tokens
  uint32_t widest_block, tries;
} Level;

// A gradient costs three readings, and a little text settles which tensors matter most.
enum { GRADIENT_LENGTH = 128 };

static const Level LEVELS[EFFORT_COUNT] = {
    [EFFORT_NORMAL] = {5, 12, 192, 512, 8},
    [EFFORT_THOROUGH] = {10, SIZE_MAX, 512, 2048, 24},
};

typedef struct {
  Job *job;
  BackendOptions *options;
  const TensorSource *source;
  Rounded *rounded;
  Interpreter interpreter;
  Spans gradient_spans;
  Sweep sweep;
  const WeightFormat **formats; // by the graph's weights; NULL for one that is in no matrix
} Calibration;

// A format that is named keeps the values that it has without calibration, unless it needs it to be of use.
Effort calibration_effort(const Quantization *quantization, const TensorSource *source) {
  if (quantization->effort) return quantization->effort;
  bool calibrates = quantization->format ? quantization->format->bits < 4
                                         : quantization->bits_per_weight || !source_is_quantized(source);
  return calibrates ? EFFORT_NORMAL : EFFORT_FAST;
}

uint64_t calibration_text_hash(const BackendOptions *options, const TextProcessor *processor) {
  return fingerprint_add(samples_length(options, LEVELS[EFFORT_THOROUGH].length), processor->template_section,
                         processor->template_size);
}

// Size matters least for a small model, and rounding hurts it most. 0 leaves the formats as they are.
static double bits_to_spend(const Calibration *calibration) {
  const Quantization *quantization = &calibration->options->quantization;
  if (quantization->bits_per_weight) return quantization->bits_per_weight;
  if (quantization->format || calibration->options->model->embedder ||
      source_is_quantized(calibration->source))
    return 0;
  const Weights *weights = &calibration->interpreter.graph.weights;
  uint64_t size = 0;
  for (size_t i = 0; i < weights->count; i++)
    size += (uint64_t)weights->items[i]->rows * weights->items[i]->columns;
  return size < 200000000 ? 6.5 : size < 450000000 ? 6 : size < 900000000 ? 5.5 : 4.75;
}

static void add_rule(Arena *arena, Quantization *quantization, const Weight *weight,
                     const WeightFormat *format) {
  FormatRule rule = {.format = format};
  PUSH(arena, rule.patterns, weight->name);
  PUSH(arena, quantization->rules, rule);
}

// The backend has the last word, since tensors that it stores together must agree.
static bool find_formats(Calibration *calibration, const BackendOptions *options, Error *error) {
  Arena *arena = &calibration->job->arena;
  Model model;
  if (!model_build_matrices(arena, options, calibration->source, &model, error)) return false;
  calibration->formats = NEW(arena, const WeightFormat *, model.graph.weights.count);
  for (size_t i = 0; i < model.graph.weights.count; i++)
    calibration->formats[i] = model_format_of(&model, model.graph.weights.items[i]);
  return true;
}

// A rule for one of two tensors that share a format leaves nothing to choose for the other.
static void extend_rules_to_partners(Arena *arena, const Graph *graph, Quantization *quantization) {
  Plan plan = graph_plan(graph, (PlanOptions){.fuses = true});
  for (size_t i = 0; i < plan.matrices.count; i++) {
    const Matrix *matrix = plan.matrices.items[i];
    for (const MatrixPart *part = matrix->parts; part < matrix->parts + matrix->part_count; part++) {
      const MatrixPart *partner = matrix_partner(matrix, part);
      const WeightFormat *format = partner ? format_requested(quantization, partner->weight->name) : NULL;
      if (format && !format_requested(quantization, part->weight->name))
        add_rule(arena, quantization, part->weight, format);
    }
  }
}

static bool choose_formats(Calibration *calibration, Error *error) {
  BackendOptions options = *calibration->options;
  Budget budget = {bits_to_spend(calibration), &options.quantization, .needs_few_kernels = true};
  if (budget.bits)
    extend_rules_to_partners(&calibration->job->arena, &calibration->interpreter.graph,
                             &options.quantization);
  Ranking ranking = {0};
  if (budget.bits && !sensitivity_rank(calibration->job, &calibration->interpreter,
                                       calibration->sweep.curvatures, budget, &ranking, error))
    return false;
  for (const TensorGroup *group = ranking.groups.items; group < END_OF(ranking.groups); group++)
    for (size_t i = 0; i < group->weights.count; i++)
      add_rule(&calibration->job->arena, &options.quantization, group->weights.items[i],
               format_find(CANDIDATES[group->chosen]));
  return find_formats(calibration, &options, error);
}

// The format to which a product rounds its matrix. It is NULL if feedback cannot serve it, or if the
// checkpoint's own codes are kept.
static const WeightFormat *feedback_format(const Calibration *calibration, const Op *op) {
  if (op->kind != OP_LINEAR) return NULL;
  const Graph *graph = &calibration->interpreter.graph;
  for (size_t i = 0; i < op->index; i++) {
    const Op *earlier = graph->ops.items[i];
    if (earlier->kind == OP_POOL) return NULL; // a row for each text is too few to learn from
    if (earlier->kind == OP_LINEAR && earlier->weight == op->weight) return NULL;
  }
  size_t index = 0;
  while (graph->weights.items[index] != op->weight) index++;
  const WeightFormat *format = calibration->formats[index];
  return format && format_takes_feedback(format) && !kept_format(calibration->source, op->weight, format)
             ? format
             : NULL;
}

static bool rounds_any(const Calibration *calibration) {
  const Graph *graph = &calibration->interpreter.graph;
  for (size_t i = 0; i < graph->ops.count; i++)
    if (feedback_format(calibration, graph->ops.items[i])) return true;
  return false;
}

// Every matrix gets a rule, since the backend would take the rounded weights for a quantized checkpoint's.
static void adopt_formats(Calibration *calibration) {
  Arena *arena = &calibration->job->arena;
  const Graph *graph = &calibration->interpreter.graph;
  Quantization *quantization = &calibration->options->quantization;
  memset(&quantization->rules, 0, sizeof quantization->rules);
  for (size_t i = 0; i < graph->weights.count; i++)
    if (calibration->formats[i])
      add_rule(arena, quantization, graph->weights.items[i], calibration->formats[i]);
  const WeightFormat **by_op = calibration->sweep.formats =
      NEW(arena, const WeightFormat *, graph->ops.count);
  for (size_t i = 0; i < graph->ops.count; i++)
    if ((by_op[i] = feedback_format(calibration, graph->ops.items[i])))
      rounded_replace(calibration->rounded, graph->ops.items[i]->weight->name, by_op[i]);
}

static bool calibrate(Calibration *calibration, Error *error) {
  Job *job = calibration->job;
  calibration->sweep.curvatures =
      fisher_measure(job, &calibration->interpreter, calibration->gradient_spans, error);
  if (!calibration->sweep.curvatures || !choose_formats(calibration, error)) return false;
  adopt_formats(calibration);
  return !rounds_any(calibration) || (rounded_begin(calibration->rounded, error) &&
                                      sweep_round(job, &calibration->sweep, calibration->rounded, error));
}

// A line for each matrix.
static const char *formats_as_text(const Calibration *calibration) {
  Arena *arena = &calibration->job->arena;
  Bytes text = {0};
  for (size_t i = 0; i < calibration->interpreter.graph.weights.count; i++) {
    const char *line =
        calibration->formats[i] ? arena_format(arena, "%s\n", calibration->formats[i]->name) : "";
    bytes_append(arena, &text, line, strlen(line));
  }
  bytes_append(arena, &text, NULL, 1);
  return (const char *)text.items;
}

static bool formats_from_text(Calibration *calibration, const char *text) {
  for (size_t i = 0; i < calibration->interpreter.graph.weights.count; i++) {
    if (!calibration->formats[i]) continue;
    size_t size = strcspn(text, "\n");
    calibration->formats[i] = format_find(arena_format(&calibration->job->arena, "%.*s", (int)size, text));
    if (!calibration->formats[i] || !text[size]) return false;
    text += size + 1;
  }
  return true;
}

// It also finds a weight that is out of range, before the long work and by its name.
static bool fingerprint(const Calibration *calibration, uint64_t *hash, Error *error) {
  const Quantization *quantization = &calibration->options->quantization;
  const Weights *weights = &calibration->interpreter.graph.weights;
  const char *settings = arena_format(&calibration->job->arena, "%s %d %d %a %s", COMPILER_BUILD,
                                      quantization->effort, calibration->options->is_unfused,
                                      bits_to_spend(calibration), formats_as_text(calibration));
  *hash = fingerprint_add(0, settings, strlen(settings));
  for (size_t i = 0; i < weights->count; i++) {
    const char *name = weights->items[i]->name, *held = source_find(calibration->source, name)->format;
    const WeightFormat *requested = format_requested(quantization, name);
    const char *formats =
        arena_format(&calibration->job->arena, "%s,%s;", held ? held : "", requested ? requested->name : "");
    *hash = fingerprint_add(*hash, formats, strlen(formats));
  }
  for (const Span *span = calibration->sweep.spans.items; span < END_OF(calibration->sweep.spans); span++)
    *hash = fingerprint_add(*hash, span->tokens, span->count * sizeof *span->tokens);
  return fingerprint_model(&calibration->interpreter, hash, error);
}

// A full disk must not cost the compile its long work.
static void keep(const Calibration *calibration, const char *path) {
  Job *job = calibration->job;
  Error cause;
  if (!rounded_save(calibration->rounded, path, formats_as_text(calibration), &cause))
    job_note(job, arena_format(&job->arena, "the calibration is not kept: %s", cause.message));
}

static bool calibrate_with_cache(Calibration *calibration, uint64_t hash, Error *error) {
  Job *job = calibration->job;
  const char *path = arena_format(&job->arena, "%s/%016" PRIx64 ".rounded", job->cache_folder, hash);
  const char *text = rounded_load(calibration->rounded, path);
  if (!text) {
    bool calibrated = path_make_folder(&job->arena, job->cache_folder, error) &&
                      output_check(job, "the calibration", path, error) && calibrate(calibration, error);
    if (calibrated) keep(calibration, path);
    return calibrated;
  }
  if (!formats_from_text(calibration, text))
    return fail(error, "%s is not this model's calibration; delete it", path);
  job_note(job, arena_format(&job->arena, "using the calibration in %s", path));
  adopt_formats(calibration);
  return true;
}

static bool prepare(Calibration *calibration, const TextProcessor *processor, Error *error) {
  Arena *arena = &calibration->job->arena;
  BackendOptions quiet = *calibration->options;
  quiet.note = NULL;
  Level level = LEVELS[quiet.quantization.effort];
  uint32_t length = samples_length(&quiet, level.length);
  const char *importance = quiet.quantization.importance;
  calibration->sweep = (Sweep){&calibration->interpreter, .widest_block = level.widest_block, level.tries};
  return find_formats(calibration, &quiet, error) &&
         interpreter_open(arena, &quiet, calibration->source, length, &calibration->interpreter, error) &&
         (!importance || importance_read(&calibration->interpreter.graph, importance, error)) &&
         samples_built_in(arena, quiet.model, processor, level.passages, length, &calibration->sweep.spans,
                          error) &&
         samples_built_in(arena, quiet.model, processor, level.gradient_passages,
                          smaller(length, GRADIENT_LENGTH), &calibration->gradient_spans, error);
}

static bool run(Calibration *calibration, const TextProcessor *processor, Error *error) {
  Quantization *quantization = &calibration->options->quantization;
  if (processor->has_tokenizer && !prepare(calibration, processor, error)) return false;
  if (!calibration->gradient_spans.count) {
    if (quantization->bits_per_weight)
      return fail(error, "bits_per_weight needs calibration, but the model cannot read text");
    job_note(calibration->job, "the model cannot read text, so its weights are rounded without calibration");
    quantization->effort = EFFORT_FAST;
    return true;
  }
  if (!bits_to_spend(calibration) && !rounds_any(calibration)) return true;
  uint64_t hash;
  if (!fingerprint(calibration, &hash, error)) return false;
  return (calibration->job->cache_folder ? calibrate_with_cache(calibration, hash, error)
                                         : calibrate(calibration, error)) ||
         fail_within(error, "calibrating, which `--effort fast` leaves out");
}

TensorSource *calibration_open(Job *job, BackendOptions *options, const TextProcessor *processor,
                               const TensorSource *source, Error *error) {
  Calibration calibration = {job, options, source, rounded_open(job, source)};
  TensorSource *result = rounded_source(calibration.rounded);
  options->quantization.effort = calibration_effort(&options->quantization, source);
  if (options->quantization.effort == EFFORT_FAST || run(&calibration, processor, error)) return result;
  source_close(result);
  return NULL;
}
