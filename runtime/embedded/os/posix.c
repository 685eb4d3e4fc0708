#define _DARWIN_C_SOURCE // NOLINT(*-reserved-identifier,cert-*): macOS hides sysconf's names without it
#include "runtime/embedded/os/os.h"

#ifndef _WIN32
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

void lock_init(Lock *lock) { pthread_mutex_init(lock, NULL); }
void lock_destroy(Lock *lock) { pthread_mutex_destroy(lock); }
void lock_acquire(Lock *lock) { pthread_mutex_lock(lock); }
void lock_release(Lock *lock) { pthread_mutex_unlock(lock); }

bool thread_start(Thread *thread, void *(*work)(void *argument), void *argument) {
  return pthread_create(thread, NULL, work, argument) == 0;
}

void thread_join(Thread thread) { pthread_join(thread, NULL); }

double ingot_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

unsigned ingot_processor_count(void) {
  long count = sysconf(_SC_NPROCESSORS_ONLN);
  return count > 1 ? (unsigned)count : 1;
}

uint64_t ingot_physical_memory(void) {
  long pages = sysconf(_SC_PHYS_PAGES);
  return pages > 0 ? (uint64_t)pages * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}

// Reading, unlike mapping, survives a file that shrinks, and needs no page faults.
static bool read_file(void *user, uint64_t offset, void *destination, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t got = pread((int)(intptr_t)user, (char *)destination + done, size - done, (off_t)(offset + done));
    if (got == 0 || (got < 0 && errno != EINTR)) return false;
    if (got > 0) done += (size_t)got;
  }
  return true;
}

static void prefetch_file(void *user, uint64_t offset, size_t size) {
#ifdef __APPLE__
  fcntl((int)(intptr_t)user, F_RDADVISE, &(struct radvisory){(off_t)offset, (int)size});
#else
  posix_fadvise((int)(intptr_t)user, (off_t)offset, (off_t)size, POSIX_FADV_WILLNEED);
#endif
}

static void close_file(void *user) { close((int)(intptr_t)user); }

static ingot_status make_source(int file, const char *name, PackSource *source, ingot_error *error) {
  if (file < 0) return ingot_fail(error, INGOT_ERROR_IO, "cannot open %s: %s", name, strerror(errno));
  struct stat about;
  if (fstat(file, &about) != 0 || !S_ISREG(about.st_mode)) {
    close(file);
    return ingot_fail(error, INGOT_ERROR_IO, NOT_A_FILE, name);
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the descriptor is all the state there is.
  *source =
      (PackSource){read_file, close_file, (void *)(intptr_t)file, (uint64_t)about.st_size, prefetch_file};
  return INGOT_OK;
}

ingot_status ingot_open_path(const char *path, PackSource *source, ingot_error *error) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // a pipe is refused, not waited for
  return make_source(file, path, source, error);
}

ingot_status ingot_open_descriptor(int descriptor, PackSource *source, ingot_error *error) {
  return make_source(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "the descriptor", source, error);
}
#endif
