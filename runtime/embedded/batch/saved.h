// Saved state: this header, the tokens, and then the used rows of each span of the variant.
// docs/internals/pack-format.md explains it.
#pragma once

#include <stdint.h>

#define SAVED_MAGIC "\x89INGOTKV"
enum { SAVED_VERSION = 1 };

typedef struct {
  char magic[8];
  uint32_t version, reserved;
  uint64_t checksum; // of all that follows it
  uint64_t pack;     // its directory's checksum, which covers those of its sections
  uint32_t variant, has_drafter;
  uint64_t cache_scope;
  uint32_t count, written, drafter_count, padding;
} SavedHeader;
