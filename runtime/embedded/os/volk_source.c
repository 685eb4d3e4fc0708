// volk itself, apart from loader.c because it cannot share a file with windows.h. The libraries hide its
// names, and the linker drops nearly all of it.
#ifndef __clang_analyzer__ // it is not ours to lint
#define VOLK_IMPLEMENTATION
#endif
#include <volk.h>
