// Small helpers for the core and its devices.
#pragma once

#include "runtime/embedded/core/base.h"

#include <string.h>

static inline bool range_fits(uint64_t offset, uint64_t size, uint64_t limit) {
  return offset <= limit && size <= limit - offset;
}

static inline unsigned long long in_mib(uint64_t bytes) { return (bytes >> 20) + ((bytes & 0xFFFFF) != 0); }

static inline ingot_status out_of_memory(ingot_error *error) {
  ingot_fail(error, INGOT_ERROR_MEMORY, "out of host memory");
  return INGOT_ERROR_MEMORY;
}

uint64_t ingot_checksum(const void *data, size_t size);
