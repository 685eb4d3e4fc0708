#include "runtime/cli/model_flags.h"

#include "runtime/cli/packs.h"
#include "runtime/common/pipeline_cache.h"
#include "runtime/common/progress.h"

#include <string.h>
#include <unistd.h>

typedef struct {
  double start;
  PipelineFile pipelines;
} Load;

static void save_pipelines(void *load, const void *data, size_t size) {
  pipeline_file_write(&((Load *)load)->pipelines, data, size);
}

// The bar is never finished, so that it can be wiped.
static bool show_progress(void *load, uint64_t done, uint64_t total) {
  if (done < total && seconds_now() - ((Load *)load)->start >= 0.5)
    progress_show("loading", in_mib(done), in_mib(total), "MiB", 100);
  return true;
}

ingot_speculation chosen_speculation(const ingot_pack *pack, const ModelFlags *flags) {
  static const char *const NAMES[] = {[INGOT_SPECULATE_AUTO] = "auto",
                                      [INGOT_SPECULATE_OFF] = "off",
                                      [INGOT_SPECULATE_NGRAM] = "ngram",
                                      [INGOT_SPECULATE_DRAFT] = "draft"};
  const char *name = flags->speculate ? flags->speculate : "off";
  ingot_speculation mode = INGOT_SPECULATE_AUTO;
  while (strcmp(name, NAMES[mode]) != 0)
    if (mode++ == INGOT_SPECULATE_DRAFT)
      die(EXIT_USAGE, "--speculate takes auto, off, ngram or draft, not '%s'", name);
  if (mode == INGOT_SPECULATE_DRAFT && !ingot_pack_describe(pack)->drafter_bytes)
    die(EXIT_FAILURE,
        "--speculate draft needs a pack with a drafter; see `draft` in its recipe, or try ngram");
  return mode;
}

ingot_model *open_model(const ingot_pack *pack, const ModelFlags *flags) {
  if (flags->context.is_set && flags->context.value == 0) die(EXIT_USAGE, "--context must be at least 1");
  Load load = {seconds_now()};
  ingot_speculation mode = chosen_speculation(pack, flags);
  ingot_model_options options = {
      .size = sizeof options,
      .device = flags->device,
      .variant = flags->variant,
      .context = (uint32_t)flags->context.value,
      .progress = isatty(STDERR_FILENO) ? show_progress : NULL,
      .user = &load,
      .save_pipelines = save_pipelines,
      .drafter = ingot_pack_describe(pack)->drafter_bytes &&
                 (mode == INGOT_SPECULATE_AUTO || mode == INGOT_SPECULATE_DRAFT),
  };
  pipeline_file_read(&load.pipelines, ingot_pack_describe(pack), &options);
  ingot_model *model;
  ingot_error error;
  ingot_status status = ingot_model_load(pack, &options, &model, &error);
  if (status == INGOT_ERROR_MEMORY && options.drafter && mode == INGOT_SPECULATE_AUTO) {
    print_notice("there is no room for the drafter; trying without it");
    options.drafter = false;
    status = ingot_model_load(pack, &options, &model, &error);
  }
  free(load.pipelines.data);
  progress_clear();
  check(status, &error);
  return model;
}

ingot_session *open_session(const ingot_pack *pack, const ModelFlags *flags) {
  ingot_session *session;
  ingot_error error;
  check(ingot_session_create(open_model(pack, flags), NULL, &session, &error), &error);
  return session;
}

void close_session(ingot_session *session) {
  ingot_model *model = (ingot_model *)ingot_session_describe(session)->model;
  ingot_session_free(session);
  ingot_model_free(model);
}

const ingot_model_info *describe_model(const ingot_session *session) {
  return ingot_model_describe(ingot_session_describe(session)->model);
}
