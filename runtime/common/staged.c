#include "runtime/common/staged.h"

#include "runtime/embedded/core/macros.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define SUFFIX ".partial"
#define DIGITS "0123456789"

// The files to remove if the process ends early: at most a pack and its manifest.
enum { MOST_UNFINISHED = 2 };
static const char *_Atomic unfinished[MOST_UNFINISHED];

static void replace_unfinished(const char *old, const char *new) {
  for (size_t i = 0; i < MOST_UNFINISHED; i++)
    if (atomic_compare_exchange_strong(&unfinished[i], &(const char *){old}, new)) return;
}

static void remove_unfinished(void) {
  for (size_t i = 0; i < MOST_UNFINISHED; i++) {
    const char *path = unfinished[i];
    if (path) unlink(path);
  }
}

static void remove_unfinished_and_die(int number) {
  remove_unfinished();
  (void)signal(number, SIG_DFL);
  (void)raise(number);
}

static void replace_default_action(int number, void (*handler)(int)) {
  struct sigaction action;
  if (sigaction(number, NULL, &action) != 0 || action.sa_handler != SIG_DFL) return;
  sigaction(number, &(struct sigaction){.sa_handler = handler}, NULL);
}

static void install_cleanup(void) {
  static const int fatal[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGBUS};
  for (size_t i = 0; i < COUNT_OF(fatal); i++) replace_default_action(fatal[i], remove_unfinished_and_die);
  replace_default_action(SIGXFSZ, SIG_IGN); // a size limit then fails like a full disk
  (void)atexit(remove_unfinished);
}

// What follows `mark` and a number, or NULL if the text does not start with those.
static const char *after_number(const char *text, char mark) {
  size_t digits = text && *text == mark ? strspn(text + 1, DIGITS) : 0;
  return digits ? text + 1 + digits : NULL;
}

static bool is_partial_of(const char *name, const char *whole) {
  const char *rest = strncmp(name, whole, strlen(whole)) ? NULL : after_number(name + strlen(whole), '.');
  rest = after_number(rest, '-');
  return rest && !strcmp(rest, SUFFIX);
}

// A writer holds its file's lock for as long as it lives.
static void remove_orphans(const char *path) {
  const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
  char folder_path[PATH_MAX];
  (void)snprintf(folder_path, sizeof folder_path, "%.*s.", (int)(name - path), path);
  DIR *folder = opendir(folder_path);
  if (!folder) return;
  for (struct dirent *entry; (entry = readdir(folder));) {
    if (!is_partial_of(entry->d_name, name)) continue;
    int descriptor = openat(dirfd(folder), entry->d_name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0) continue;
    if (!flock(descriptor, LOCK_EX | LOCK_NB)) unlinkat(dirfd(folder), entry->d_name, 0);
    close(descriptor);
  }
  closedir(folder);
}

// False if another writer took the file for an orphan before it was locked.
static bool claim(int descriptor) {
  flock(descriptor, LOCK_EX); // where a file system has no locks, nothing is taken for an orphan
  struct stat status;
  return fstat(descriptor, &status) || status.st_nlink;
}

static void release(const StagedFile *file) {
  replace_unfinished(file->partial_path, NULL);
  close(file->descriptor);
}

static bool name_file(StagedFile *file, const char *path, unsigned attempt) {
  (void)snprintf(file->path, PATH_MAX, "%s", path);
  errno = ENAMETOOLONG;
  return snprintf(file->partial_path, PATH_MAX, "%s.%ld-%u" SUFFIX, path, (long)getpid(), attempt) < PATH_MAX;
}

bool staged_open(StagedFile *file, const char *path, unsigned mode) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, install_cleanup);
  remove_orphans(path);
  for (unsigned attempt = 0; name_file(file, path, attempt); attempt++) {
    file->descriptor = open(file->partial_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file->descriptor < 0 && errno == EEXIST) continue;
    if (file->descriptor < 0) return false;
    replace_unfinished(NULL, file->partial_path);
    if (claim(file->descriptor)) return true;
    release(file);
  }
  return false;
}

// Closing a copy of the descriptor brings out a network file system's errors, and keeps the lock. There is no
// fsync, which would cost more than a compile: checksums catch what a power cut leaves.
bool staged_commit(const StagedFile *file) {
  int copy = dup(file->descriptor);
  bool is_renamed = copy >= 0 && !close(copy) && !rename(file->partial_path, file->path);
  (is_renamed ? release : staged_abandon)(file);
  return is_renamed;
}

// It keeps errno, which says why the file was given up.
void staged_abandon(const StagedFile *file) {
  int cause = errno;
  unlink(file->partial_path);
  release(file);
  errno = cause;
}

static bool write_and_close(FILE *file, const void *data, size_t size) {
  if (!file) return false;
  bool is_written = fwrite(data, 1, size, file) == size;
  return !fclose(file) && is_written;
}

bool replace_file(const char *path, const void *data, size_t size, unsigned mode) {
  struct stat status;
  // Renaming would replace a link or a device, and not what it stands for.
  if (!lstat(path, &status) && !S_ISREG(status.st_mode))
    return write_and_close(fopen(path, "wb"), data, size);
  StagedFile file;
  if (!staged_open(&file, path, mode)) return false;
  int copy = dup(file.descriptor);
  if (copy >= 0 && write_and_close(fdopen(copy, "wb"), data, size)) return staged_commit(&file);
  staged_abandon(&file);
  return false;
}
