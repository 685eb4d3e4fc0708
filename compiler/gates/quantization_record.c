#include "compiler/gates/quantization_record.h"

#include "compiler/backend/formats.h"
#include "compiler/backend/simulation.h"
#include "compiler/base/build.h"
#include "compiler/base/output.h"
#include "compiler/base/path.h"
#include "compiler/calibration/calibration.h"
#include "compiler/metadata/metadata.h"
#include "compiler/recipe/quantization.h"
#include "compiler/weights/file.h"
#include "runtime/common/staged.h"
#include "runtime/embedded/core/pack.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

// All of the file, or else the section of a pack.
static bool read_bytes(Arena *arena, const char *path, const PackSection *section, Bytes *bytes,
                       Error *error) {
  WeightFile file;
  if (!weight_file_open(path, &file, error)) return false;
  size_t size = section ? section->size : file.size;
  *bytes = (Bytes){arena_alloc(arena, size, 1), size, size};
  bool read = weight_file_read(&file, section ? section->offset : 0, bytes->items, size, error);
  weight_file_close(&file);
  return read;
}

bool quantization_record_make(const Recipe *recipe, const char *formats, Effort effort,
                              QuantizationRecord *record, Error *error) {
  Job *job = recipe->job;
  const Quantization *quantization = &recipe->quantization;
  *record = (QuantizationRecord){formats};
  bool is_calibrated = effort != EFFORT_FAST;
  if (is_calibrated || (quantization->rules.count && strchr(formats, '+'))) {
    json_t *keys = json_pack("{ss sO* ss* so*}", "quantization", quantization_name(quantization),
                             "quantization_rules", field_get(recipe->root, "quantization_rules").value,
                             "effort", is_calibrated ? EFFORT_NAMES[effort] : NULL, "bits_per_weight",
                             quantization->bits_per_weight ? json_real(quantization->bits_per_weight) : NULL);
    record->rules = job_dump_json(job, job_keep(job, keys), JSON_SORT_KEYS);
  }
  return !quantization->importance ||
         read_bytes(&job->arena, quantization->importance, NULL, &record->importance, error);
}

bool quantization_record_read(Job *job, const ingot_pack *pack, const char *path, QuantizationRecord *record,
                              Error *error) {
  const void *metadata;
  size_t size;
  ingot_pack_section(pack, "META", &metadata, &size, NULL);
  *record = (QuantizationRecord){ingot_pack_describe(pack)->quantization,
                                 metadata_find_text(metadata, size, PACK_KEY_QUANTIZATION_RULES)};
  for (const PackSection *section = pack->sections; section < pack->sections + pack->section_count; section++)
    if (section->tag == PACK_SECTION_IMPORTANCE)
      return read_bytes(&job->arena, path, section, &record->importance, error);
  return true;
}

bool quantization_record_is_calibrated(const QuantizationRecord *record) {
  json_t *keys = record->rules ? json_loads(record->rules, 0, NULL) : NULL;
  bool has_effort = json_object_get(keys, "effort") != NULL;
  json_decref(keys);
  return has_effort;
}

uint64_t quantization_record_hash(const QuantizationRecord *record) {
  const char *texts[] = {COMPILER_BUILD, record->formats, record->rules ? record->rules : ""};
  uint64_t hash = XXH3_64bits(record->importance.items, record->importance.count);
  for (size_t i = 0; i < COUNT_OF(texts); i++) hash = XXH3_64bits_withSeed(texts[i], strlen(texts[i]), hash);
  return hash;
}

static bool choose_formats(const QuantizationRecord *record, const Recipe *recipe, Quantization *quantization,
                           Error *error) {
  const WeightFormat *only = format_find(record->formats);
  if (only) *quantization = (Quantization){only, .importance = quantization->importance};
  if (!record->rules) return true;
  Recipe recorded = {recipe->job, .root = document_empty(recipe->job, "the pack"), .model = recipe->model};
  json_t *keys = job_parse_json(recipe->job, "the pack's rules", record->rules, 0, error);
  if (!keys) return false;
  json_object_update(recorded.root.value, keys);
  json_object_del(recorded.root.value, "importance"); // a pack must not name the user's files
  if (!read_quantization(&recorded, error)) return false;
  recorded.quantization.importance = quantization->importance;
  *quantization = recorded.quantization;
  return true;
}

// The backend reads importance from a path. The file is never committed, so Ctrl-C removes it too.
static bool write_temporary(Arena *arena, Bytes bytes, StagedFile *file, Error *error) {
  const char *path = arena_format(arena, "%s/ingot-importance", path_temporary_folder());
  if (!staged_open(file, path, FILE_PRIVATE)) return output_fail(path, error);
  errno = ENOSPC; // which a short write does not set
  if (write(file->descriptor, bytes.items, bytes.count) == (ssize_t)bytes.count) return true;
  staged_abandon(file);
  return output_fail(path, error);
}

static bool simulate(Job *job, const char *formats, BackendOptions *options, const TextProcessor *processor,
                     const TensorSource *source, TensorSource **rounded, TensorSource **simulation,
                     Error *error) {
  Model model;
  *rounded = calibration_open(job, options, processor, source, error);
  if (!*rounded || !model_build(&job->arena, options, *rounded, &model, error)) return false;
  if (strcmp(model_format_names(&model), formats)) return true;
  return (*simulation = simulation_open(&job->arena, options, *rounded, error)) != NULL;
}

bool quantization_record_simulate(const QuantizationRecord *record, const Recipe *recipe,
                                  BackendOptions options, const TextProcessor *processor,
                                  const TensorSource *source, TensorSource **rounded,
                                  TensorSource **simulation, Error *error) {
  *rounded = *simulation = NULL;
  if (!choose_formats(record, recipe, &options.quantization, error)) return false;
  if (!quantization_record_is_calibrated(record)) options.quantization.effort = EFFORT_FAST;
  StagedFile importance;
  if (record->importance.count) {
    if (!write_temporary(&recipe->job->arena, record->importance, &importance, error)) return false;
    options.quantization.importance = importance.partial_path;
  }
  bool opened =
      simulate(recipe->job, record->formats, &options, processor, source, rounded, simulation, error);
  if (record->importance.count) staged_abandon(&importance);
  return opened;
}
