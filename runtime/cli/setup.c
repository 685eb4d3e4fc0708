// From flags to a pack, a session and a request.
#include "runtime/cli/cli.h"
#include "runtime/fetch/address.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static bool is_progress_shown;

static void clear_progress(void) {
  if (is_progress_shown) (void)fputs("\r\033[K", stderr);
  is_progress_shown = false;
}

static bool show_progress(void *start, uint64_t done, uint64_t total) {
  if (seconds_now() - *(double *)start < 0.5) return true;
  (void)fprintf(stderr, "\rloading %.0f of %.0f MiB", in_mib(done), in_mib(total));
  is_progress_shown = true;
  return true;
}

static void log_all(void *user, ingot_log_level level, const char *message) {
  (void)user;
  (void)level;
  clear_progress();
  (void)fprintf(stderr, "ingot: %s\n", message);
}

static void log_notices(void *user, ingot_log_level level, const char *message) {
  if (level == INGOT_LOG_NOTICE) log_all(user, level, message);
}

const char *find_pack(const char *name) {
  struct stat status;
  if (!stat(name, &status) && !S_ISDIR(status.st_mode)) return name;
  if (is_address(name))
    die(EXIT_FAILURE, "%s is not a file; download it with `ingot pull` first", fetch_public(name).text);
  const char *pulled = find_pulled_pack(name);
  return pulled ? pulled : name;
}

ingot_pack *open_pack(const char *path, bool verbose) {
  double start = seconds_now();
  ingot_pack_options options = {sizeof options, .log = verbose ? log_all : log_notices};
  ingot_pack *pack;
  ingot_error error;
  check(ingot_pack_open(find_pack(path), &options, &pack, &error), &error);
  if (verbose) (void)fprintf(stderr, "ingot: opened the pack in %.0f ms\n", 1e3 * (seconds_now() - start));
  return pack;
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

ingot_session *open_session(const ingot_pack *pack, const ModelFlags *flags) {
  if (flags->context.is_set && flags->context.value == 0) die(EXIT_USAGE, "--context must be at least 1");
  double start = seconds_now();
  ingot_speculation mode = chosen_speculation(pack, flags);
  ingot_model_options options = {
      .size = sizeof options,
      .device = flags->device,
      .variant = flags->variant,
      .context = (uint32_t)flags->context.value,
      .progress = isatty(STDERR_FILENO) ? show_progress : NULL,
      .user = &start,
      .drafter = ingot_pack_describe(pack)->drafter_bytes &&
                 (mode == INGOT_SPECULATE_AUTO || mode == INGOT_SPECULATE_DRAFT),
  };
  ingot_model *model;
  ingot_error error;
  ingot_status status = ingot_model_load(pack, &options, &model, &error);
  if (status == INGOT_ERROR_MEMORY && options.drafter && mode == INGOT_SPECULATE_AUTO) {
    log_all(NULL, INGOT_LOG_NOTICE, "there is no room for the drafter; trying without it");
    options.drafter = false;
    status = ingot_model_load(pack, &options, &model, &error);
  }
  clear_progress();
  check(status, &error);
  ingot_session *session;
  check(ingot_session_create(model, NULL, &session, &error), &error);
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

// Small enough to survive a JSON reader that has only doubles.
static uint64_t fresh_seed(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return ((uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec + ((uint64_t)getpid() << 32)) %
         (1ULL << 53);
}

static void override(float *value, Number flag) {
  if (flag.is_set) *value = flag.value;
}

ingot_request make_request(const ingot_pack *pack, const SamplingFlags *flags) {
  ingot_request request;
  ingot_request_init(&request, sizeof request, pack);
  override(&request.temperature, flags->temperature);
  override(&request.top_p, flags->top_p);
  override(&request.min_p, flags->min_p);
  override(&request.presence_penalty, flags->presence_penalty);
  override(&request.frequency_penalty, flags->frequency_penalty);
  override(&request.repetition_penalty, flags->repetition_penalty);
  if (flags->max_tokens.is_set) request.max_tokens = (uint32_t)flags->max_tokens.value;
  if (flags->top_k.is_set) request.top_k = (uint32_t)flags->top_k.value;
  request.seed = flags->seed.is_set ? flags->seed.value : fresh_seed();
  return request;
}

static ingot_session *_Atomic interruptible;

static void cancel_reply(int number) {
  (void)number;
  ingot_session_cancel(interruptible);
}

void cancel_on_interrupt(ingot_session *session) {
  static struct sigaction previous;
  // A second Ctrl-C ends the process, in case the GPU never answers.
  struct sigaction action = {.sa_handler = cancel_reply, .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};
  ingot_session *before = atomic_exchange(&interruptible, session);
  if (session) sigaction(SIGINT, &action, before ? NULL : &previous);
  if (!session && before) sigaction(SIGINT, &previous, NULL);
}
