// Integer helpers for sizes and tiles.
#pragma once

#include "runtime/embedded/core/macros.h"

#include <stdint.h>

static inline uint32_t divide_up(uint32_t value, uint32_t divisor) { return (value + divisor - 1) / divisor; }

static inline uint32_t round_up(uint32_t value, uint32_t step) { return divide_up(value, step) * step; }

static inline uint64_t round_up_64(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }
