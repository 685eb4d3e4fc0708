// The exports that open a pack and start its session.
#include "runtime/web/host.h"

Engine engine;

const char *EXPORT(error_message)(void) { return engine.error.message; }

static bool read_pack(void *user, uint64_t offset, void *destination, size_t size) {
  (void)user;
  return host_read((double)offset, destination, size);
}

static void log_notice(void *user, ingot_log_level level, const char *message) {
  (void)user;
  if (level == INGOT_LOG_NOTICE) host_log(message);
}

ingot_status EXPORT(open_pack)(double size) {
  ingot_pack_options options = {sizeof options, .log = log_notice};
  return ingot_pack_open_reader(read_pack, NULL, (uint64_t)size, &options, &engine.pack, &engine.error);
}

ingot_status EXPORT(start_session)(uint32_t variant, uint32_t context, ingot_speculation speculation,
                                   bool is_on_cpu) {
  engine.speculation = speculation;
  engine.device = (ingot_device_info){sizeof engine.device, "", "", "WebGPU",
                                      .type = is_on_cpu ? INGOT_DEVICE_CPU : INGOT_DEVICE_OTHER};
  ingot_model_options options = {sizeof options, .variant = engine.pack->variants[variant].info.name,
                                 .context = context, .drafter = speculation == INGOT_SPECULATE_DRAFT};
  TRY(ingot_model_load(engine.pack, &options, &engine.model, &engine.error));
  return ingot_session_create(engine.model, NULL, &engine.session, &engine.error);
}
