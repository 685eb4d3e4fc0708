// Kernels that only read, or only multiply, to measure what a device can do at best.
#pragma once

#include "compiler/kernels/kernel.h"

// In 16-byte steps of the weights' buffer.
enum { PARAMETER_FIRST_READ, PARAMETER_READ_END };

// Each takes a word of output, which it almost never writes.
KernelBuilder peak_bandwidth_kernel, peak_arithmetic_kernel;

// Of the second, in the target's own arithmetic.
double peak_arithmetic_flops(const Target *target);
