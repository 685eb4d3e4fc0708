#include "runtime/embedded/core/support.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

const char *ingot_version(void) { return INGOT_VERSION; }

uint64_t ingot_checksum(const void *data, size_t size) { return XXH3_64bits(data, size); }
