#include "compiler/gates/device.h"

#include "compiler/base/numbers.h"
#include "runtime/common/pipeline_cache.h"
#include "runtime/fetch/digest.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void pass_notice(void *job, ingot_log_level level, const char *message) {
  if (level == INGOT_LOG_NOTICE) job_note(job, message);
}

bool device_open_pack(Job *job, const char *path, DevicePack *pack, Error *error) {
  ingot_pack_options options = {sizeof options, .log = pass_notice, .user = job};
  ingot_error cause;
  pack->path = path;
  PUSH(&job->arena, job->inputs, path);
  return !ingot_pack_open(path, &options, &pack->pack, &cause) || fail(error, "%s", cause.message);
}

bool device_load_model(DevicePack *pack, DeviceChoice choice, uint32_t context, Error *error) {
  const ingot_pack_info *info = ingot_pack_describe(pack->pack);
  PipelineFile pipelines;
  ingot_model_options options = {sizeof options,     choice.device,
                                 choice.variant,     smaller(context, info->max_context),
                                 .user = &pipelines, .save_pipelines = pipeline_file_write};
  pipeline_file_read(&pipelines, info, &options);
  ingot_error cause;
  ingot_status status = ingot_model_load(pack->pack, &options, &pack->model, &cause);
  free(pipelines.data);
  return !status || fail(error, "%s: %s", pack->path, cause.message);
}

bool device_load(DevicePack *pack, DeviceChoice choice, uint32_t context, Error *error) {
  ingot_error cause;
  return device_load_model(pack, choice, context, error) &&
         (!ingot_session_create(pack->model, NULL, &pack->session, &cause) ||
          fail(error, "%s: %s", pack->path, cause.message));
}

void device_close(DevicePack *pack) {
  ingot_session_free(pack->session);
  ingot_model_free(pack->model);
  ingot_pack_close(pack->pack);
  *pack = (DevicePack){0};
}

bool device_processor(const DevicePack *pack, TextProcessor *processor, Error *error) {
  const ingot_pack_info *info = ingot_pack_describe(pack->pack);
  *processor = (TextProcessor){
      .prefix = info->raw_prefix, info->raw_prefix_count, info->stop_strings, info->stop_string_count};
  ingot_pack_section(pack->pack, "TOKN", &processor->tokenizer_section, &processor->tokenizer_size, NULL);
  ingot_pack_section(pack->pack, "TMPL", &processor->template_section, &processor->template_size, NULL);
  return processor_open(processor, error);
}

bool device_describe(const DevicePack *pack, json_t *object, Error *error) {
  const ingot_model_info *model = ingot_model_describe(pack->model);
  FetchHash hash;
  if (!fetch_digest_file(pack->path, hash))
    return fail(error, "cannot read %s: %s", pack->path, strerror(errno));
  json_object_update_new(object, json_pack("{ss ss ss}", "pack_sha256", hash, "device", model->device->name,
                                           "variant", model->variant->name));
  return true;
}

ingot_request device_greedy_request(const DevicePack *pack, Tokens prompt, uint32_t max_tokens) {
  ingot_request request;
  ingot_request_init(&request, sizeof request, pack->pack);
  request.prompt = prompt.items;
  request.prompt_count = prompt.count;
  request.max_tokens = max_tokens;
  request.temperature = request.presence_penalty = request.frequency_penalty = 0;
  request.repetition_penalty = 1;
  return request;
}

bool device_generate(const DevicePack *pack, ingot_request request,
                     bool (*receive)(void *user, const ingot_event *event), void *user, Error *error) {
  ingot_session_reset(pack->session);
  ingot_error cause;
  return !ingot_generate(pack->session, &request, receive, user, &cause) || fail(error, "%s", cause.message);
}
