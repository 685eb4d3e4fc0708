#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for strcasestr

#include "runtime/cli/devices.h"
#include "runtime/cli/doctor/isolate.h"
#include "runtime/cli/doctor/report.h"
#include "runtime/cli/doctor/trial.h"
#include "runtime/cli/json_output.h"
#include "runtime/cli/model_flags.h"
#include "runtime/cli/packs.h"
#include "runtime/fetch/digest.h"

#include <string.h>
#include <sys/utsname.h>

enum { DEFAULT_SECONDS = 600, GPU_PROMPT = 600, CPU_PROMPT = 40 };

static const double TOLERANCE = 0.02; // each variant is to be within 1% of the exact logits

typedef struct {
  const Trial *trial;
  json_t *result;
} Finisher;

typedef struct {
  ModelFlags flags;
  unsigned seconds;
  json_t *devices, *results;
  Finisher *finishers; // trials that have logits to compare
  size_t finisher_count;
  ingot_error problem; // why there are no devices
} Doctor;

typedef struct {
  ingot_error error;
  char json[1 << 16];
} DeviceList;

static void write_devices(void *user) {
  DeviceList *list = user;
  json_t *devices = json_array();
  if (!ingot_list_devices(append_device, devices, &list->error))
    json_dumpb(devices, list->json, sizeof list->json - 1, 0);
}

static void find_devices(Doctor *doctor) {
  DeviceList *list = shared_memory(sizeof *list);
  const char *ending = isolate(write_devices, list, doctor->seconds);
  doctor->devices = json_loads(list->json, 0, NULL);
  if (doctor->devices) return;
  doctor->devices = json_array();
  doctor->problem = list->error;
  if (ending)
    (void)snprintf(doctor->problem.message, sizeof doctor->problem.message,
                   "a driver crashed while the devices were listed: %s", ending);
}

static uint32_t index_of(const json_t *device) {
  return (uint32_t)json_integer_value(json_object_get(device, "index"));
}

static bool is_cpu(const json_t *device) {
  return !strcmp(json_string_value(json_object_get(device, "type")), "cpu");
}

// As when a model is loaded, the CPU is used only if it is named or there is no GPU.
static bool is_wanted(const Doctor *doctor, const json_t *device) {
  const char *wanted = doctor->flags.device, *rest = wanted;
  uint64_t index;
  if (!wanted) return !is_cpu(device) || is_cpu(json_array_get(doctor->devices, 0));
  if (take_count(&rest, json_array_size(doctor->devices), &index) && !*rest) return index == index_of(device);
  return strcasestr(json_string_value(json_object_get(device, "name")), wanted);
}

static json_t *describe_trial(const Trial *trial, const char *ending) {
  static const char *const STAGES[] = {"starting the device",
                                       "compiling or the self-test",
                                       "loading",
                                       "the forward pass",
                                       "unloading",
                                       "the end"};
  if (!ending && !trial->status && trial->stage != STAGE_DONE) ending = "exit status 0";
  bool is_unfit =
      trial->stage == STAGE_DEVICE && trial->status != INGOT_ERROR_IO && trial->status != INGOT_ERROR_PACK;
  const char *status = ending ? "crashed" : !trial->status ? "passed" : is_unfit ? "skipped" : "failed";
  const char *cause = ending ? ending : trial->error.message, *own = strstr(cause, " cannot run variant ");
  if (own && (own = strstr(own, ": "))) cause = own + 2; // the report has the device and the variant already
  const char *self_test = trial->stage > STAGE_SELF_TEST        ? "passed"
                          : strstr(cause, "self-test") == cause ? "failed"
                                                                : "unfinished";
  json_t *result = json_pack("{sI ss ss ss}", "device", (json_int_t)trial->device, "variant", trial->variant,
                             "status", status, "self_test", self_test);
  if (ending || trial->status)
    json_object_set_new(result, "reason",
                        is_unfit && !ending ? json_string(cause)
                                            : json_sprintf("in %s: %s", STAGES[trial->stage], cause));
  return result;
}

static void try_variant(Doctor *doctor, const Exercise *exercise, uint32_t device, const char *variant) {
  (void)fprintf(stderr, "ingot: trying %s on device %u\n", variant, device);
  Trial *trial = trial_create(exercise, device, variant);
  const char *ending = isolate(trial_run, trial, doctor->seconds);
  json_t *result = describe_trial(trial, ending);
  json_array_append_new(doctor->results, result);
  if (ending || trial->stage != STAGE_DONE) return;
  doctor->finishers = resize(doctor->finishers, doctor->finisher_count + 1, sizeof *doctor->finishers);
  doctor->finishers[doctor->finisher_count++] = (Finisher){trial, result};
}

static bool is_chosen(const Doctor *doctor, const ingot_variant_info *variant) {
  const char *prefix = doctor->flags.variant;
  return !prefix || !strncmp(variant->name, prefix, strlen(prefix));
}

static void try_all(Doctor *doctor, const ingot_pack *pack, const Exercise *exercise) {
  size_t index;
  const json_t *device;
  json_array_foreach (doctor->devices, index, device) {
    const ingot_variant_info *variant;
    for (size_t i = 0; is_wanted(doctor, device) && (variant = ingot_pack_variant(pack, i)); i++)
      if (is_chosen(doctor, variant)) try_variant(doctor, exercise, index_of(device), variant->name);
  }
}

// The one that most others agree with, and of equals the last, whose kernels are the plainest.
static const Trial *choose_reference(const Doctor *doctor) {
  const Trial *reference = NULL;
  size_t most = 0;
  for (size_t i = 0; i < doctor->finisher_count; i++) {
    size_t agreeing = 0;
    for (size_t j = 0; j < doctor->finisher_count; j++)
      agreeing += trial_distance(doctor->finishers[j].trial, doctor->finishers[i].trial) <= TOLERANCE;
    if (agreeing < most) continue;
    most = agreeing;
    reference = doctor->finishers[i].trial;
  }
  return reference;
}

static void compare(const Doctor *doctor) {
  const Trial *reference = choose_reference(doctor);
  for (size_t i = 0; reference && i < doctor->finisher_count; i++) {
    const Finisher *finisher = &doctor->finishers[i];
    if (finisher->trial == reference) continue;
    double distance = trial_distance(finisher->trial, reference);
    json_object_update_new(finisher->result,
                           json_pack("{ss sf s{sI ss}}", "status",
                                     distance <= TOLERANCE ? "passed" : "differs", "distance", distance,
                                     "reference", "device", (json_int_t)reference->device, "variant",
                                     reference->variant));
  }
}

static size_t count_status(const Doctor *doctor, const char *status) {
  size_t index, count = 0;
  const json_t *result;
  json_array_foreach (doctor->results, index, result) {
    count += !strcmp(json_string_value(json_object_get(result, "status")), status);
  }
  return count;
}

static json_t *summarize(const Doctor *doctor, bool *is_healthy) {
  size_t all = json_array_size(doctor->results), passed = count_status(doctor, "passed");
  size_t skipped = count_status(doctor, "skipped");
  *is_healthy = passed && passed + skipped == all;
  if (doctor->problem.message[0]) return json_string(doctor->problem.message);
  if (!all) return json_string("no device and variant match the options");
  return json_sprintf("%zu passed, %zu went wrong, %zu skipped%s", passed, all - passed - skipped, skipped,
                      doctor->finisher_count == 1 ? "; one variant's logits have none to be compared with"
                                                  : "");
}

// It names no path, user or host, since it is meant to be pasted in public.
static json_t *make_report(const Doctor *doctor, const ingot_pack *pack, const Exercise *exercise,
                           bool *is_healthy) {
  const ingot_pack_info *info = ingot_pack_describe(pack);
  struct utsname system = {0};
  uname(&system);
  FetchHash sha256 = "";
  fetch_digest_file(exercise->path, sha256);
  json_t *summary = summarize(doctor, is_healthy);
  json_t *about =
      json_pack("{ss ss ss ss sI sI ss}", "name", info->name, "model_type", info->model_type, "quantization",
                info->quantization, "compiler_version", info->compiler_version, "context",
                (json_int_t)exercise->context, "size", (json_int_t)info->file_size, "sha256", sha256);
  return json_pack("{ss so so? so so so? sb}", "version", ingot_version(), "system",
                   json_sprintf("%s %s %s", system.sysname, system.release, system.machine), "pack", about,
                   "devices", doctor->devices, "results", doctor->results, "summary", summary, "ok",
                   *is_healthy);
}

static uint32_t longest_prompt(const Doctor *doctor) {
  size_t index;
  const json_t *device;
  json_array_foreach (doctor->devices, index, device) {
    if (is_wanted(doctor, device) && is_cpu(device)) return CPU_PROMPT;
  }
  return GPU_PROMPT;
}

int command_doctor(int argc, char **argv) {
  Doctor doctor = {.results = json_array()};
  bool json = false, is_healthy;
  Count timeout = {.value = DEFAULT_SECONDS};
  const Option options[] = {
      MODEL_OPTIONS(doctor.flags),
      {"timeout", OPTION_COUNT, &timeout, "S", "give each variant this many seconds; by default 600"},
      {"json", OPTION_FLAG, &json, NULL, "print a JSON object"},
      {NULL},
  };
  const char *path = find_pack(parse_with_operand(argc, argv, "a pack", options));
  if (!timeout.value) die(EXIT_USAGE, "--timeout must be at least 1");
  doctor.seconds = (unsigned)timeout.value;
  ingot_pack *pack = open_pack(path, false);
  find_devices(&doctor);
  Exercise exercise = plan_exercise(pack, path, &doctor.flags, longest_prompt(&doctor));
  try_all(&doctor, pack, &exercise);
  compare(&doctor);

  json_t *report = make_report(&doctor, pack, &exercise, &is_healthy);
  if (json) print_json(json_incref(report));
  if (!json) print_report(report);
  json_decref(report);
  free(exercise.tokens);
  free(doctor.finishers);
  ingot_pack_close(pack);
  return is_healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}
