#include "compiler/backend/formats.h"

static bool check_rule(const Model *model, const FormatRule *rule, Error *error) {
  for (size_t i = 0; i < model->plan.matrices.count; i++) {
    const Matrix *matrix = model->plan.matrices.items[i];
    for (size_t part = 0; part < matrix->part_count; part++)
      if (rule_matches(rule, matrix->parts[part].weight->name)) return true;
  }
  const Matrix *embedding = model->plan.matrices.items[0],
               *last = model->plan.matrices.items[model->plan.matrices.count - 1];
  return fail(error, "%s: the rule matches no matrix; they have names such as %s and %s%s", rule->place,
              model->plan.matrices.items[1]->parts->weight->name,
              (model->config->tied_head ? embedding : last)->parts->weight->name,
              model->config->tied_head ? ", which is also the head" : "");
}

bool source_is_quantized(const TensorSource *source) {
  for (size_t i = 0; source && i < source->tensors.count; i++)
    if (source->tensors.items[i].format) return true;
  return false;
}

static const WeightFormat *held_format(const TensorSource *source, const Weight *weight) {
  const SourceTensor *tensor = source ? source_find(source, weight->name) : NULL;
  return tensor && tensor->format ? format_find(tensor->format) : NULL;
}

const WeightFormat *kept_format(const TensorSource *source, const Weight *weight,
                                const WeightFormat *format) {
  const WeightFormat *held = held_format(source, weight);
  return held && format_holds(format, held) ? held : NULL;
}

// Among quantized tensors, one that was left whole was meant to be.
static FormatNeed need_of(const Weight *weight, const Quantization *quantization, const TensorSource *source,
                          const WeightFormat *usual) {
  const WeightFormat *format = format_requested(quantization, weight->name);
  if (!format) format = usual ? usual : held_format(source, weight);
  if (!format || weight->is_never_quantized) return (FormatNeed){format_find("q0f16")};
  return (FormatNeed){format, kept_format(source, weight, format) != NULL};
}

static const WeightFormat *unify(const Model *model, const BackendOptions *options, const MatrixPart pair[2],
                                 const FormatNeed needs[2]) {
  if (needs[0].format == needs[1].format) return needs[0].format;
  const WeightFormat *common = format_serving(needs[0], needs[1]);
  if (options->note)
    options->note(options->user,
                  arena_format(model->graph.arena, "%s (%s) and %s (%s) are stored together, so both are %s",
                               pair[0].weight->name, needs[0].format->name, pair[1].weight->name,
                               needs[1].format->name, common->name));
  return common;
}

bool model_choose_formats(Model *model, const BackendOptions *options, const TensorSource *source,
                          Error *error) {
  const Quantization *quantization = &options->quantization;
  for (size_t i = 0; i < quantization->rules.count; i++)
    if (!check_rule(model, &quantization->rules.items[i], error)) return false;
  // Embedding models are small, and an index outlives the pack that made it, so they keep more bits.
  const WeightFormat *usual =
      source_is_quantized(source) ? NULL : format_find(model->config->embedder ? "q8" : "q4");
  for (size_t i = 0; i < model->plan.matrices.count; i++) {
    Matrix *matrix = model->plan.matrices.items[i];
    const WeightFormat *formats[MATRIX_MOST_PARTS] = {0};
    FormatNeed needs[MATRIX_MOST_PARTS];
    for (size_t j = 0; j < matrix->part_count; j++) {
      const MatrixPart *part = &matrix->parts[j];
      needs[j] = need_of(part->weight, quantization, source, usual);
      formats[j] = needs[j].format;
      if (j && matrix_partner(matrix, part) == part - 1)
        formats[j - 1] = formats[j] = unify(model, options, part - 1, &needs[j - 1]);
    }
    matrix_set_formats(matrix, formats);
  }
  return true;
}

const WeightFormat *model_format_of(const Model *model, const Weight *weight) {
  for (size_t i = 0; i < model->plan.matrices.count; i++) {
    const Matrix *matrix = model->plan.matrices.items[i];
    for (const MatrixPart *part = matrix->parts; part < matrix->parts + matrix->part_count; part++)
      if (part->weight == weight) return matrix_segment(matrix, part->first_row / STRIP_ROWS)->format;
  }
  return NULL;
}

typedef struct {
  const WeightFormat *format;
  uint64_t tiles;
} Share;

const char *model_format_names(const Model *model) {
  Arena *arena = model->graph.arena;
  LIST(Share) shares = {0};
  for (size_t i = 0; i < model->plan.matrices.count; i++) {
    const Matrix *matrix = model->plan.matrices.items[i];
    for (const Segment *segment = matrix->segments; segment < matrix->segments + matrix->segment_count;
         segment++) {
      size_t at = 0;
      while (at < shares.count && shares.items[at].format != segment->format) at++;
      if (at == shares.count) PUSH(arena, shares, (Share){segment->format});
      Share grown = {segment->format, shares.items[at].tiles + (uint64_t)segment->strips * matrix->tiles};
      for (; at && shares.items[at - 1].tiles < grown.tiles; at--) shares.items[at] = shares.items[at - 1];
      shares.items[at] = grown;
    }
  }
  const char *names = "";
  for (size_t i = 0; i < shares.count; i++)
    names = arena_format(arena, "%s%s%s", names, i ? "+" : "", shares.items[i].format->name);
  return names;
}
