#include "compiler/backend/variant.h"
#include "compiler/base/parallel.h"

typedef struct {
  Bytes section;
  bool built, over_limit;
  Error error;
  Arena arena;
} Built;

// Variants are independent, so threads take them from a list.
typedef struct {
  const Model *model;
  const BackendOptions *options;
  const Model *drafter; // or NULL
  Targets targets;
  Built *results;
} Workshop;

Variant variant_begin(const Model *model, const Target *target) {
  return (Variant){.env = {target}, .main = {model}};
}

// The caller frees the variant's arena.
static Variant plan_variant(const Workshop *workshop, const Target *target, Built *result) {
  Variant variant = variant_begin(workshop->model, target);
  variant.drafter.model = workshop->drafter;
  result->built = variant_plan_buffers(&variant, &result->error);
  result->over_limit = variant.over_limit;
  return variant;
}

static void build_variant(const Workshop *workshop, const Target *target, Built *result) {
  Variant variant = plan_variant(workshop, target, result);
  const char *dump_folder = workshop->options->dump_folder;
  Error *error = &result->error;
  result->built = result->built && variant_plan_programs(&variant, error) &&
                  variant_encode(&variant, error) &&
                  (!dump_folder || dump_variant(&variant, dump_folder, error));
  result->over_limit = variant.over_limit;
  bytes_append(&result->arena, &result->section, variant.section.items, variant.section.count);
  arena_free(&variant.arena);
}

// A failure stays in its result, because an optional target's does not end the compile.
static bool build_one(void *user, size_t index, float *scratch, Error *error) {
  (void)scratch, (void)error;
  const Workshop *workshop = user;
  build_variant(workshop, &workshop->targets.items[index], &workshop->results[index]);
  return true;
}

// An optional target may be over a limit, as long as another is not.
static bool accept_results(Arena *arena, const Workshop *workshop, Error *error) {
  const BackendOptions *options = workshop->options;
  bool any_built = false;
  for (size_t i = 0; i < workshop->targets.count; i++) any_built |= workshop->results[i].built;
  for (size_t i = 0; i < workshop->targets.count; i++) {
    const Built *result = &workshop->results[i];
    const Target *target = &workshop->targets.items[i];
    if (result->built) continue;
    if (!(any_built && result->over_limit && target->optional))
      return fail(error, "target %s: %s", target->name, result->error.message);
    if (options->note)
      options->note(options->user,
                    arena_format(arena, "left out target %s: %s", target->name, result->error.message));
  }
  return true;
}

static bool check_variants(Arena *arena, Workshop *workshop, Error *error) {
  workshop->results = NEW(arena, Built, workshop->targets.count);
  for (size_t i = 0; i < workshop->targets.count; i++) {
    Variant variant = plan_variant(workshop, &workshop->targets.items[i], &workshop->results[i]);
    arena_free(&variant.arena);
  }
  return accept_results(arena, workshop, error);
}

static bool write_variants(Arena *arena, Workshop *workshop, PackWriter *writer, Error *error) {
  size_t count = workshop->targets.count;
  workshop->results = NEW(arena, Built, count);
  parallel_for(workshop->options->threads, count, 0, build_one, workshop, error);

  bool written = accept_results(arena, workshop, error);
  for (Built *result = workshop->results; result < workshop->results + count; result++) {
    if (written && result->built)
      written = pack_writer_add(writer, PACK_SECTION_VARIANT, PACK_SECTION_REQUIRED, result->section.items,
                                result->section.count, error);
    arena_free(&result->arena);
  }
  return written;
}

static bool model_suits_int8(const Model *model) {
  for (const Stage *stage = model->plan.stages.items; stage < model->plan.stages.items + model->tail;
       stage++) {
    const Matrix *matrix = stage->layer == NO_LAYER ? NULL : stage->matrix;
    for (uint32_t j = 0; matrix && j < matrix->segment_count; j++)
      if (format_suits_int8(matrix->segments[j].format)) return true;
  }
  return false;
}

// Without int8, a family's target for it would only repeat the next one.
static bool choose_targets(Arena *arena, Workshop *workshop, Error *error) {
  const BackendOptions *options = workshop->options;
  Targets all = {0};
  if (!targets_select(arena, options->targets, options->target_count, &all, error)) return false;
  bool has_int8 = !options->forbids_int8 && model_suits_int8(workshop->model);
  for (size_t i = 0; i < all.count; i++) {
    Target target = all.items[i];
    if (target.int8 && !has_int8 && target.optional) continue;
    if (!has_int8) target.int8 = INT8_NEVER;
    PUSH(arena, workshop->targets, target);
  }
  return true;
}

bool backend_check(const BackendOptions *options, const TensorSource *source, Error *error) {
  Arena arena = {0};
  BackendOptions least = *options;
  least.note = NULL;
  if (!least.quantization.format) least.quantization.format = format_find("nl3");
  Model model, drafter;
  Workshop workshop = {&model, &least, least.draft ? &drafter : NULL};
  bool fits = model_build_matrices(&arena, &least, source, &model, error) &&
              (!least.draft || drafter_build(&arena, &least, &model, &drafter, error)) &&
              choose_targets(&arena, &workshop, error) && check_variants(&arena, &workshop, error);
  arena_free(&arena);
  return fits;
}

bool backend_compile(const BackendOptions *options, const Model *model, const TensorSource *source,
                     PackWriter *writer, Error *error) {
  Arena arena = {0};
  Model drafter;
  Workshop workshop = {model, options, options->draft ? &drafter : NULL};
  bool written =
      (!options->draft || drafter_build(&arena, options, model, &drafter, error)) &&
      choose_targets(&arena, &workshop, error) &&
      (!options->dump_folder || dump_model(model, options->dump_folder, error)) &&
      write_variants(&arena, &workshop, writer, error) &&
      model_write_weights(model, source, options, writer, error) &&
      (!options->draft || model_write_weights(&drafter, options->draft_source, options, writer, error));
  arena_free(&arena);
  return written;
}
