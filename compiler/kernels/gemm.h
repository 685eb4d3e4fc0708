// Products for many rows, which are bound by arithmetic. The input is an operand, and weights are decoded on
// the way in. Workgroups past the live rows exit at once.
#pragma once

#include "compiler/kernels/projection.h"

KernelBuilder gemm_scalar_kernel, gemm_int8_kernel, gemm_matrices_kernel, gemm_fragments_kernel;

// An operand -> the input of gemm_int8_kernel, which is no larger. The spec's matrix gives its tiles.
KernelBuilder quantize_operand_kernel;
