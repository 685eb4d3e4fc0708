#include "compiler/gates/verify.h"

#include "compiler/backend/formats.h"
#include "compiler/backend/simulation.h"
#include "compiler/base/output.h"
#include "compiler/gates/gates.h"
#include "compiler/gates/reference_file.h"
#include "compiler/pack/metadata.h"

#include <string.h>

typedef struct {
  Job *job;
  const VerifyOptions *options;
  DevicePack pack;
  Recipe recipe; // zeros if there is no source
  TensorSource *source, *simulation;
  TextProcessor processor;
  Tokens simulated_stops;
  VerifySettings settings;
  TestSet set;
  Interpreter interpreter;
  Reference reference;
} Run;

static bool has_source(const Run *run) { return run->options->request.input; }

static bool open_source(Run *run, Error *error) {
  const RecipeRequest *request = &run->options->request;
  if (has_source(run)) return recipe_open(run->job, request, &run->recipe, error);
  run->recipe.root = document_empty(run->job, "--set");
  run->recipe.folder = ".";
  for (size_t i = 0; i < request->assignments.count; i++)
    if (!document_assign(run->recipe.root, request->assignments.items[i], error)) return false;
  return field_check_keys(run->recipe.root, (const char *const[]){"verify", NULL}, false, error);
}

static bool prepare_test_set(Run *run, uint32_t context, uint32_t vocab_size, Error *error) {
  if (run->options->text)
    document_set(run->recipe.root, "verify.text", json_string_nocheck(run->options->text), "--text");
  return verify_settings_read(field_get(run->recipe.root, "verify"), run->recipe.folder, &run->settings,
                              error) &&
         test_set_prepare(run->job, &run->settings, &run->processor, context, vocab_size, &run->set, error);
}

static bool prepare_for_pack(Run *run, Error *error) {
  const char *path = run->options->pack;
  if (!device_open_pack(run->job, path, &run->pack, error) || !open_source(run, error)) return false;
  const ingot_pack *pack = run->pack.pack;
  const ingot_pack_info *info = ingot_pack_describe(pack);
  if (has_source(run) && run->recipe.model.vocab_size != info->vocabulary_size)
    return fail(error, "%s is not a pack of %s: their vocabularies have %u and %u ids", path,
                run->recipe.weights.name, info->vocabulary_size, run->recipe.model.vocab_size);
  run->settings = verify_settings_default(&run->job->arena, info->quantization, info->has_tokenizer);
  const void *metadata;
  size_t size;
  ingot_pack_section(pack, "META", &metadata, &size, NULL);
  const char *carried = metadata_find_text(metadata, size, PACK_KEY_VERIFY);
  if (carried && !verify_settings_read_carried(run->job, path, carried, &run->settings, error)) return false;
  return device_processor(&run->pack, &run->processor, error) &&
         prepare_test_set(run, info->context, info->vocabulary_size, error);
}

static Stops stops_of(const TextAssets *assets) {
  size_t count = assets->stop_ids.count;
  return (Stops){{assets->stop_ids.items, count, count}, assets->stop_strings.count > 0};
}

static bool prepare_for_simulation(Run *run, json_t *report, Error *error) {
  TextAssets assets;
  if (!open_source(run, error) || !text_assets_compile(&run->recipe, &assets, error)) return false;
  BackendOptions backend = recipe_backend_options(&run->recipe);
  Model model;
  run->source = recipe_tensors(&run->recipe, error);
  if (!run->source || !model_build(&run->job->arena, &backend, run->source, &model, error)) return false;
  json_object_set_new(report, "quantization", json_string(model_format_names(&model)));
  run->settings = verify_settings_default(&run->job->arena, model_format_names(&model), assets.has_tokenizer);
  run->simulated_stops = stops_of(&assets).ids;
  return processor_from_assets(&assets, &run->processor, error) &&
         prepare_test_set(run, run->recipe.context, run->recipe.model.vocab_size, error);
}

static void ignore_note(void *user, const char *message) { (void)user, (void)message; }

// The stops of the checkpoint alone: those that a recipe adds are on trial. Where the pack does without the
// checkpoint's template or tokenizer, or they cannot be compiled, the other files decide.
static bool read_source_stops(Run *run, Stops *stops, Error *error) {
  static const char *const ADDED[] = {"eos_token_id", "conv_template", "conv_config"};
  static const char *const DISPENSABLE[] = {"chat_template", "tokenizer"};
  json_t *keys = job_keep(run->job, json_copy(run->recipe.root.value)), *own = run->recipe.root.value;
  for (size_t i = 0; !run->recipe.is_mlc && i < COUNT_OF(ADDED); i++) json_object_del(keys, ADDED[i]);
  if (!run->processor.template_size) json_object_set_new(keys, "chat_template", json_string("none"));
  if (!run->processor.has_tokenizer) json_object_set_new(keys, "tokenizer", json_string("none"));
  Reporter reporter = run->job->reporter;
  run->job->reporter.note = ignore_note;
  run->recipe.root.value = keys;
  TextAssets assets;
  bool compiled = text_assets_compile(&run->recipe, &assets, error);
  for (size_t i = 0; !compiled && i < COUNT_OF(DISPENSABLE); i++) {
    json_object_set_new(keys, DISPENSABLE[i], json_string("none"));
    compiled = text_assets_compile(&run->recipe, &assets, error);
  }
  run->recipe.root.value = own;
  run->job->reporter = reporter;
  *stops = stops_of(&assets);
  return compiled;
}

static bool open_interpreter(Run *run, const TensorSource *source, Interpreter *interpreter, Error *error) {
  BackendOptions backend = recipe_backend_options(&run->recipe);
  backend.threads = run->options->threads;
  return source && interpreter_open(&run->job->arena, &backend, source, run->set.context, interpreter, error);
}

static bool same_ids(Tokens a, Tokens b) {
  return a.count == b.count && (!a.count || !memcmp(a.items, b.items, a.count * sizeof *a.items));
}

static bool load_reference(Run *run, Stops stops, Error *error) {
  const char *path = run->options->saved_reference;
  uint64_t saved = 0, actual = 0;
  if (!reference_load(run->job, path, &run->set, &run->reference, &saved, error)) return false;
  if ((has_source(run) || stops.ids.count) && !same_ids(stops.ids, run->reference.stops.ids))
    return fail(error, "%s was saved with other stop tokens", path);
  if (!has_source(run)) return true;
  return model_fingerprint(&run->interpreter, &actual, error) &&
         (actual == saved ||
          fail(error, "%s was saved from another model than %s", path, run->recipe.weights.name));
}

static bool obtain_reference(Run *run, Error *error) {
  const char *output = run->options->save_reference;
  Stops stops = {0};
  if (has_source(run)) {
    if (!read_source_stops(run, &stops, error)) return false;
    if (!run->source) run->source = recipe_tensors(&run->recipe, error);
    if (!open_interpreter(run, run->source, &run->interpreter, error)) return false;
  }
  if (run->settings.stop_ids.count) stops.ids = run->settings.stop_ids;
  if (run->options->saved_reference) return load_reference(run, stops, error);
  if (output && !output_check(run->job, "the reference", output, error)) return false;
  if (!reference_compute(run->job, &run->interpreter, &run->set, stops, &run->reference, error)) return false;
  uint64_t fingerprint;
  return !output || (model_fingerprint(&run->interpreter, &fingerprint, error) &&
                     reference_save(run->job, &run->reference, fingerprint, output, error));
}

static bool judge(Run *run, Candidate *candidate, json_t *report, Error *error) {
  Metrics metrics;
  Thresholds thresholds = run->settings.thresholds;
  if (!metrics_measure(run->job, &run->reference, candidate, thresholds.margin, &metrics, error))
    return false;
  gates_judge(
      &(Evidence){run->job, &run->processor, &run->reference, &metrics, candidate->stop_ids, thresholds},
      report);
  return true;
}

// The pack loads before the reference is computed, so that a missing device does not wait for that.
static bool verify_pack(Run *run, json_t *report, Error *error) {
  if (!prepare_for_pack(run, error) ||
      !device_load(&run->pack, run->options->choice, run->set.context, error))
    return false;
  json_object_set_new(report, "quantization", json_string(ingot_pack_describe(run->pack.pack)->quantization));
  if (!device_describe(&run->pack, report, error) || !obtain_reference(run, error)) return false;
  return judge(run, candidate_on_device(run->job, &run->pack), report, error);
}

static bool verify_recipe(Run *run, json_t *report, Error *error) {
  if (!prepare_for_simulation(run, report, error) || !obtain_reference(run, error)) return false;
  BackendOptions backend = recipe_backend_options(&run->recipe);
  run->simulation = simulation_open(&run->job->arena, &backend, run->source, error);
  Interpreter simulated;
  return open_interpreter(run, run->simulation, &simulated, error) &&
         judge(run, candidate_in_interpreter(run->job, &simulated, run->set.vocabulary, run->simulated_stops),
               report, error);
}

bool verify(Job *job, const VerifyOptions *options, json_t *report, Error *error) {
  Run run = {job, options};
  json_object_set_new(report, "simulated", json_boolean(!options->pack));
  bool done = options->pack ? verify_pack(&run, report, error) : verify_recipe(&run, report, error);
  if (run.simulation) source_close(run.simulation);
  if (run.source) source_close(run.source);
  recipe_close(&run.recipe);
  device_close(&run.pack);
  return done;
}
