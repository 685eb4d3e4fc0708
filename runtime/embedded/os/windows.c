#include "runtime/embedded/os/os.h"

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <io.h>
#include <process.h>
#include <windows.h>

_Static_assert(sizeof(Lock) == sizeof(SRWLOCK), "a Lock is an SRWLOCK");

void lock_init(Lock *lock) { InitializeSRWLock((SRWLOCK *)lock); }
void lock_destroy(Lock *lock) { (void)lock; }
void lock_acquire(Lock *lock) { AcquireSRWLockExclusive((SRWLOCK *)lock); }
void lock_release(Lock *lock) { ReleaseSRWLockExclusive((SRWLOCK *)lock); }

static unsigned __stdcall run_thread(void *argument) {
  Thread *thread = argument;
  thread->work(thread->argument);
  return 0;
}

bool thread_start(Thread *thread, void *(*work)(void *argument), void *argument) {
  *thread = (Thread){.work = work, .argument = argument};
  thread->handle = (void *)_beginthreadex(NULL, 0, run_thread, thread, 0, NULL);
  return thread->handle != NULL;
}

void thread_join(Thread thread) {
  WaitForSingleObject(thread.handle, INFINITE);
  CloseHandle(thread.handle);
}

double ingot_seconds(void) {
  LARGE_INTEGER now, frequency;
  QueryPerformanceCounter(&now);
  QueryPerformanceFrequency(&frequency);
  return (double)now.QuadPart / (double)frequency.QuadPart;
}

unsigned ingot_processor_count(void) {
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  return system.dwNumberOfProcessors;
}

uint64_t ingot_physical_memory(void) {
  MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
  return GlobalMemoryStatusEx(&memory) ? memory.ullTotalPhys : 0;
}

// Files are opened for overlapped reads, because Windows serves other reads of one handle one at a time.
static bool read_file(void *file, uint64_t offset, void *destination, size_t size) {
  enum { READ_LIMIT = 1 << 30 };
  HANDLE event = CreateEventW(NULL, TRUE, FALSE, NULL);
  size_t done = 0;
  for (DWORD got = 1; event && got && done < size; done += got) {
    uint64_t at = offset + done;
    OVERLAPPED read = {.Offset = (DWORD)at, .OffsetHigh = (DWORD)(at >> 32), .hEvent = event};
    bool began =
        ReadFile(file, (char *)destination + done, (DWORD)smaller(size - done, READ_LIMIT), NULL, &read);
    if (!(began || GetLastError() == ERROR_IO_PENDING) || !GetOverlappedResult(file, &read, &got, TRUE))
      got = 0;
  }
  if (event) CloseHandle(event);
  return done == size;
}

static void close_file(void *file) { CloseHandle(file); }

static ingot_status cannot_open(const char *name, ingot_error *error) {
  DWORD code = GetLastError();
  WCHAR wide[128];
  char reason[3 * COUNT_OF(wide)] = "";
  DWORD flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  if (FormatMessageW(flags, NULL, code, 0, wide, COUNT_OF(wide), NULL))
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, reason, sizeof reason, NULL, NULL);
  return ingot_fail(error, INGOT_ERROR_IO, "cannot open %s: %s(Windows error %lu)", name, reason, code);
}

static ingot_status make_source(HANDLE file, const char *name, PackSource *source, ingot_error *error) {
  if (file == INVALID_HANDLE_VALUE) return cannot_open(name, error);
  BY_HANDLE_FILE_INFORMATION about;
  if (GetFileType(file) != FILE_TYPE_DISK || !GetFileInformationByHandle(file, &about) ||
      (about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY)) {
    CloseHandle(file);
    return ingot_fail(error, INGOT_ERROR_IO, NOT_A_FILE, name);
  }
  *source =
      (PackSource){read_file, close_file, file, (uint64_t)about.nFileSizeHigh << 32 | about.nFileSizeLow};
  return INGOT_OK;
}

enum { SHARING = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };

ingot_status ingot_open_path(const char *path, PackSource *source, ingot_error *error) {
  WCHAR wide[4096];
  if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide, COUNT_OF(wide)))
    return ingot_fail(error, INGOT_ERROR_ARGUMENT, "a path must be UTF-8, and under 4096 characters");
  DWORD flags = FILE_FLAG_OVERLAPPED | FILE_FLAG_BACKUP_SEMANTICS; // a folder opens, and is refused by name
  return make_source(CreateFileW(wide, GENERIC_READ, SHARING, NULL, OPEN_EXISTING, flags, NULL), path, source,
                     error);
}

ingot_status ingot_open_descriptor(int descriptor, PackSource *source, ingot_error *error) {
  HANDLE given = descriptor < 0 ? INVALID_HANDLE_VALUE : (HANDLE)_get_osfhandle(descriptor);
  if (given == INVALID_HANDLE_VALUE)
    return ingot_fail(error, INGOT_ERROR_IO,
                      "cannot open the descriptor: libingot's C library does not know it");
  return make_source(ReOpenFile(given, GENERIC_READ, SHARING, FILE_FLAG_OVERLAPPED), "the descriptor", source,
                     error);
}
#endif
