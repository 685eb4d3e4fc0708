#include "runtime/cli/pull/compiler.h"

#include "runtime/cli/pull/cache.h"
#include "runtime/embedded/core/base.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define COMPILER "ingotc"

extern char **environ;

static volatile sig_atomic_t child, received;

// The one beside this program is of the same release. A bare name is looked up on PATH.
static const char *find_compiler(Path path) {
  return find_beside_program(COMPILER, path) && !access(path, X_OK) ? path : COMPILER;
}

// Standard input and output belong to the command, which may have a prompt in one and JSON in the other.
static int start(const char *const *arguments, pid_t *process) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  int cause = posix_spawnp(process, arguments[0], &actions, NULL, (char *const *)arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  return cause;
}

static void pass_on(int number) {
  received = number;
  if (child) kill(child, number);
}

// A signal to this process alone must not leave the compile running. Gives an errno, and waitpid's status.
static int run_to_its_end(const char *const *arguments, int *status) {
  static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};
  struct sigaction before[COUNT_OF(SIGNALS)];
  for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
    sigaction(SIGNALS[i], NULL, &before[i]);
    if (before[i].sa_handler != SIG_IGN)
      sigaction(SIGNALS[i], &(struct sigaction){.sa_handler = pass_on}, NULL);
  }
  pid_t process;
  int cause = start(arguments, &process);
  if (!cause) {
    child = process;
    if (received) kill(process, received); // it came during the start
    while (waitpid(process, status, 0) < 0 && errno == EINTR) continue;
    child = 0;
  }
  for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) sigaction(SIGNALS[i], &before[i], NULL);
  if (received) (void)raise(received);
  return cause;
}

// The pack has every built-in target, so that `serve --web` can use it too. `flag` may be NULL.
static ingot_status run(const char *address, const char *path, const char *flag, ingot_error *error) {
  Path compiler;
  const char *arguments[] = {find_compiler(compiler),
                             "compile",
                             address,
                             "--target=vulkan",
                             "--target=webgpu",
                             "-o",
                             path,
                             flag,
                             NULL};
  (void)signal(SIGCHLD, SIG_DFL); // if it was inherited as ignored, there would be no status to wait for
  int status = 0, cause = run_to_its_end(arguments, &status);
  if (cause == ENOENT)
    return ingot_fail(error, INGOT_ERROR_IO,
                      "%s has no published pack, and compiling it needs " COMPILER
                      ", which is neither beside ingot nor on PATH",
                      address);
  if (cause) return ingot_fail(error, INGOT_ERROR_IO, "cannot run %s: %s", arguments[0], strerror(cause));
  if (WIFSIGNALED(status))
    return ingot_fail(error, INGOT_ERROR_IO, COMPILER " was ended by signal %d (%s) while it compiled %s",
                      WTERMSIG(status), strsignal(WTERMSIG(status)), address);
  if (WEXITSTATUS(status)) return ingot_fail(error, INGOT_ERROR_IO, "could not compile %s", address);
  return INGOT_OK;
}

ingot_status compile_if_stale(const char *address, const char *path, ingot_error *error) {
  if (!access(path, F_OK) && !run(address, path, "--check", NULL)) return INGOT_OK;
  (void)fprintf(stderr, "ingot: compiling %s into the cache; later starts skip this\n", address);
  return run(address, path, NULL, error);
}
