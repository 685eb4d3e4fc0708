// What the runtime needs from an operating system. A build has posix.c or windows.c.
#pragma once

#include "runtime/embedded/core/device.h" // for ingot_seconds, which these files define

#ifdef _WIN32
typedef struct {
  void *state;
} Lock;

typedef struct {
  void *handle;
  void *(*work)(void *argument);
  void *argument;
} Thread;

#define LOCK_INITIALIZER                                                                                     \
  { 0 }
#else
#include <pthread.h>

typedef pthread_mutex_t Lock;
typedef pthread_t Thread;

#define LOCK_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#endif

void lock_init(Lock *lock);
void lock_destroy(Lock *lock);
void lock_acquire(Lock *lock);
void lock_release(Lock *lock);

// The thread must stay where it is until it is joined.
bool thread_start(Thread *thread, void *(*work)(void *argument), void *argument);
void thread_join(Thread thread);

unsigned ingot_processor_count(void);
uint64_t ingot_physical_memory(void);

typedef void AnyFunction(void);

// Its vkGetInstanceProcAddr, or NULL if the system has none. It is never unloaded.
AnyFunction *ingot_open_vulkan_loader(void);

// Each makes a source of a whole regular file. The second leaves the descriptor and its position alone.
ingot_status ingot_open_path(const char *path, PackSource *source, ingot_error *error);
ingot_status ingot_open_descriptor(int descriptor, PackSource *source, ingot_error *error);

#define NOT_A_FILE "%s is not a file; `ingotc compile` makes a pack"
