// A Vulkan driver that passes everything on to REAL_DRIVER, but crashes or hangs in the function FAULT_IN.
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef void (*Function)(void);

static void *real(const char *name) { return dlsym(dlopen(getenv("REAL_DRIVER"), RTLD_NOW), name); }

static void misbehave(void) {
  while (getenv("FAULT_HANGS")) pause();
  (void)raise(SIGKILL); // which leaves no core file, and which no sanitizer reports
}

int vk_icdNegotiateLoaderICDInterfaceVersion(unsigned *version) {
  return ((int (*)(unsigned *))real(__func__))(version);
}

Function vk_icdGetInstanceProcAddr(void *instance, const char *name) {
  const char *faulty = getenv("FAULT_IN");
  if (faulty && !strcmp(name, faulty)) return misbehave;
  return ((Function(*)(void *, const char *))real(__func__))(instance, name);
}
