// An app that embeds libingot beside its own use of Vulkan: embedded_app SCENE PACK [ARGUMENT...]
//
// It prints lines of a word and numbers for test_embedding.py to judge. It is also built for other systems.
#include "engine.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#ifndef O_BINARY
#define O_BINARY 0
#endif

enum { PROMPT_COUNT = 40, REPLY_COUNT = 8 };

static ingot_pack *pack;
static ingot_model *model;
static ingot_vulkan_needs *needs;
static _Thread_local ingot_error error;

static void succeed(ingot_status status) {
  if (status == INGOT_OK) return;
  (void)fprintf(stderr, "%s\n", error.message);
  exit(1);
}

static ingot_status load(ingot_model_options options) {
  options.size = sizeof options;
  return ingot_model_load(pack, &options, &model, &error);
}

static void load_on_engine(void) {
  engine_start(VK_API_VERSION_1_2);
  succeed(ingot_vulkan_add_needs(pack, &engine.gpu, &engine.info, &needs, &error));
  engine_create_device();
  succeed(load((ingot_model_options){.vulkan = &engine.gpu}));
}

static ingot_session *create_session(double budget) {
  ingot_session *session;
  succeed(ingot_session_create(model, NULL, &session, &error));
  succeed(ingot_session_set_budget(session, budget, &error));
  return session;
}

// The prompt counts up from `first`.
static void start(ingot_session *session, uint32_t first, bool wants_logits) {
  uint32_t prompt[PROMPT_COUNT];
  for (uint32_t i = 0; i < PROMPT_COUNT; i++) prompt[i] = first + i;
  ingot_request request;
  ingot_request_init(&request, sizeof request, pack);
  request.prompt = prompt;
  request.prompt_count = PROMPT_COUNT;
  request.max_tokens = REPLY_COUNT;
  request.temperature = 0;
  request.ignore_stop = true;
  request.logits = wants_logits;
  succeed(ingot_session_start(session, &request, &error));
}

// Prints events until the reply is done, or would have to wait. Returns whether it is done.
static bool show_events(ingot_session *session, bool wait, uint32_t first) {
  for (;;) {
    const ingot_event *event;
    succeed(ingot_session_poll(session, wait, &event, &error));
    if (event->type == INGOT_EVENT_PROMPT) printf("prompt%u %u\n", first, event->prompt_done);
    if (event->type == INGOT_EVENT_TOKEN) printf("token%u %u\n", first, event->token);
    for (uint32_t i = 0; event->logits && i < ingot_pack_describe(pack)->vocabulary_size; i++)
      CHECK(event->logits[i] <= event->logits[event->token]);
    if (event->type == INGOT_EVENT_PENDING || event->type == INGOT_EVENT_DONE)
      return event->type == INGOT_EVENT_DONE;
  }
}

static void reply(ingot_session *session, uint32_t first) {
  start(session, first, false);
  show_events(session, true, first);
}

// The library makes a device of its own.
static void plain(char **arguments) {
  (void)arguments;
  succeed(load((ingot_model_options){0}));
  ingot_session *session = create_session(0);
  reply(session, 1);
  ingot_session_free(session);
}

// FILE OFFSET SIZE: the same, from a pack inside another file.
static void descriptor(char **arguments) {
  enum { POSITION = 3 };
  int file = open(arguments[0], O_RDONLY | O_BINARY);
  if (file >= 0) lseek(file, POSITION, SEEK_SET);
  ingot_pack_close(pack);
  succeed(ingot_pack_open_descriptor(file, strtoull(arguments[1], NULL, 10), strtoull(arguments[2], NULL, 10),
                                     NULL, &pack, &error));
  CHECK(file >= 0 && lseek(file, 0, SEEK_CUR) == POSITION && close(file) == 0);
  plain(NULL);
}

// MILLISECONDS: a reply within a budget, by made-up times.
static void frames(char **arguments) {
  load_on_engine();
  ingot_session *session = create_session(strtod(arguments[0], NULL) / 1000);
  engine.is_in_frame = engine.makes_up_times = true;
  start(session, 1, false);
  while (!show_events(session, false, 1)) {
    printf("frame\n");
    succeed(ingot_session_step(session, &error));
    engine.is_busy = true;
    succeed(ingot_session_step(session, &error));
    engine.is_busy = false;
    engine_draw_frame();
  }
  engine.is_in_frame = engine.makes_up_times = false;
  ingot_session_free(session);
}

// timestamps|clock: two replies without a budget on a slow GPU. Only timestamps are made up.
static void slow(char **arguments) {
  engine.poses_as_gpu = true;
  engine.lacks_timestamps = strcmp(arguments[0], "clock") == 0;
  load_on_engine();
  ingot_session *session = create_session(0);
  engine.makes_up_times = !engine.lacks_timestamps;
  reply(session, 1);
  printf("timed\n");
  reply(session, 50);
  engine.makes_up_times = false;
  ingot_session_free(session);
}

static void interruptions(char **arguments) {
  (void)arguments;
  load_on_engine();
  ingot_session *session = create_session(0);
  CHECK(ingot_session_set_budget(session, -1, NULL) == INGOT_ERROR_ARGUMENT);
  CHECK(ingot_session_set_budget(session, 4, NULL) == INGOT_ERROR_ARGUMENT);
  // Work is half done when the budget comes and goes, and when another reply starts.
  start(session, 1, true);
  for (int frame = 0; !show_events(session, false, 1); frame++) {
    succeed(ingot_session_set_budget(session, frame % 5 == 4 ? 0 : 1e-9, &error));
    succeed(ingot_session_step(session, &error));
    engine_draw_frame();
  }
  succeed(ingot_session_set_budget(session, 1e-9, &error));
  start(session, 99, false);
  succeed(ingot_session_step(session, &error));
  reply(session, 50);

  start(session, 99, false);
  engine_draw_frame();
  engine.is_lost = true;
  CHECK(ingot_session_step(session, NULL) == INGOT_ERROR_DEVICE_LOST);
  engine.is_lost = false;
  CHECK(ingot_session_step(session, NULL) == INGOT_ERROR_DEVICE_LOST);
  ingot_session_free(session);
}

static atomic_int threads_at_work;

static void *work(void *argument) {
  uint32_t first = *(uint32_t *)argument;
  uint32_t *tokens;
  size_t count;
  succeed(ingot_tokenize(pack, "Once upon a time", 16, NULL, 0, &tokens, &count, &error));
  ingot_tokens_free(pack, tokens);
  ingot_session *session = create_session(first == 1 ? 0 : 0.001);
  reply(session, first);
  ingot_session_free(session);
  threads_at_work--;
  return NULL;
}

static void *cancel(void *session) {
  ingot_session_cancel(session);
  return NULL;
}

// own|shared: two sessions at work, and a third that is cancelled, while frames are drawn on a shared queue.
static void threads(char **arguments) {
  if (strcmp(arguments[0], "shared") == 0)
    load_on_engine();
  else
    succeed(load((ingot_model_options){.threads = 4}));
  ingot_session *cancelled = create_session(0);
  start(cancelled, 99, false);
  static uint32_t firsts[] = {1, 50};
  pthread_t others[3];
  threads_at_work = 2;
  for (int i = 0; i < 2; i++) CHECK(pthread_create(&others[i], NULL, work, &firsts[i]) == 0);
  CHECK(pthread_create(&others[2], NULL, cancel, cancelled) == 0);
  show_events(cancelled, true, 99);
  while (engine.gpu.device && threads_at_work) {
    engine_draw_frame();
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
  }
  for (int i = 0; i < 3; i++) pthread_join(others[i], NULL);
  ingot_session_free(cancelled);
}

static bool refuse_weights(void *user, uint64_t done, uint64_t total) {
  (void)user, (void)done, (void)total;
  return false;
}

// The app has a chain of its own, and the pack's first variant needs much.
static void chain(char **arguments) {
  (void)arguments;
  static const char *const OWN = VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME;
  static VkPhysicalDeviceVulkan13Features v13 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  static VkPhysicalDeviceVulkan12Features v12 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, &v13,
                                                 .timelineSemaphore = VK_TRUE};
  static VkPhysicalDeviceFeatures2 core = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &v12};
  engine_start(VK_API_VERSION_1_3);
  engine.info.pNext = &core;
  engine.info.enabledExtensionCount = 1;
  engine.info.ppEnabledExtensionNames = &OWN;
  succeed(ingot_vulkan_add_needs(pack, &engine.gpu, &engine.info, &needs, &error));
  CHECK(core.features.shaderInt64 && !engine.info.pEnabledFeatures);
  CHECK(v12.timelineSemaphore && v12.shaderFloat16 && v12.vulkanMemoryModel && !v12.shaderInt8);
  CHECK(v13.subgroupSizeControl && v13.computeFullSubgroups && !v13.synchronization2);
  for (uint32_t i = 0; i < engine.info.enabledExtensionCount; i++)
    printf("%s\n", engine.info.ppEnabledExtensionNames[i]);
  engine_create_device();
  // The weights come after the self-test, and before the other kernels are compiled.
  ingot_model_options options = {
      .variant = "coopmat", .threads = 1, .progress = refuse_weights, .vulkan = &engine.gpu};
  CHECK(load(options) == INGOT_ERROR_CANCELLED);
}

static void portability(char **arguments) {
  (void)arguments;
  static const VkPhysicalDeviceFeatures OWN = {.robustBufferAccess = VK_TRUE};
  engine_start(VK_API_VERSION_1_1);
  engine.is_portability_subset = true;
  engine.info.pEnabledFeatures = &OWN;
  succeed(ingot_vulkan_add_needs(pack, &engine.gpu, &engine.info, &needs, &error));
  CHECK(engine.info.pEnabledFeatures->robustBufferAccess && engine.info.pEnabledFeatures->shaderInt64);
  for (uint32_t i = 0; i < engine.info.enabledExtensionCount; i++)
    printf("%s\n", engine.info.ppEnabledExtensionNames[i]);
}

// Prints the message for each.
static void mistakes(char **arguments) {
  (void)arguments;
  engine_start(VK_API_VERSION_1_2);
  engine_create_device();
  enum { COUNT = 7 };
  ingot_vulkan_device gpus[COUNT];
  for (int i = 0; i < COUNT; i++) gpus[i] = engine.gpu;
  gpus[1].instance = NULL;
  gpus[2].api_version = 0;
  gpus[3].queue = NULL;
  gpus[4].queue_family = 9;
  gpus[5].unlock_queue = NULL;
  for (int i = 0; i < COUNT; i++) {
    CHECK(load((ingot_model_options){.device = i == 6 ? "0" : NULL, .vulkan = &gpus[i]}) != INGOT_OK);
    printf("%s\n", error.message);
  }
}

int main(int argc, char **argv) {
#define SCENE(name)                                                                                          \
  { #name, name }
  static const struct {
    const char *name;
    void (*play)(char **arguments);
  } SCENES[] = {SCENE(plain),   SCENE(descriptor), SCENE(frames),      SCENE(slow),    SCENE(interruptions),
                SCENE(threads), SCENE(chain),      SCENE(portability), SCENE(mistakes)};
  CHECK(argc >= 3);
  // Windows gives main its arguments in a legacy code page, so a path may come on the standard input.
  char line[4096];
  succeed(ingot_pack_open(strcmp(argv[2], "-") != 0 ? argv[2] : fgets(line, sizeof line, stdin), NULL, &pack,
                          &error));
  for (size_t i = 0; i < sizeof SCENES / sizeof *SCENES; i++)
    if (strcmp(argv[1], SCENES[i].name) == 0) SCENES[i].play(argv + 3);
  ingot_model_free(model);
  ingot_vulkan_needs_free(needs);
  ingot_pack_close(pack);
  if (engine.gpu.instance) engine_stop();
  return 0;
}
