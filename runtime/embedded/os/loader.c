// Finds the Vulkan loader with volk.
#include "runtime/embedded/os/os.h"

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#else
#include <dlfcn.h>
#endif

#include <volk.h>

static void start_volk(void) {
#ifdef _WIN32
  // volk would also search the current folder, unless the loader is in memory already.
  if (!LoadLibraryExW(L"vulkan-1.dll", NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)) return;
#endif
  if (volkInitialize() == VK_SUCCESS) return;
#ifdef __APPLE__
  // macOS does not search where the Vulkan SDK and Homebrew install it.
  void *loader = dlopen("/usr/local/lib/libvulkan.1.dylib", RTLD_NOW | RTLD_LOCAL);
  if (!loader) loader = dlopen("/opt/homebrew/lib/libvulkan.1.dylib", RTLD_NOW | RTLD_LOCAL);
  if (loader) volkInitializeCustom((PFN_vkGetInstanceProcAddr)dlsym(loader, "vkGetInstanceProcAddr"));
#endif
}

AnyFunction *ingot_open_vulkan_loader(void) {
  static Lock lock = LOCK_INITIALIZER; // volk keeps what it finds in globals
  lock_acquire(&lock);
  if (!vkGetInstanceProcAddr) start_volk();
  AnyFunction *found = (AnyFunction *)vkGetInstanceProcAddr;
  lock_release(&lock);
  return found;
}
