// Kernels that treat each token's row on its own.
#pragma once

#include "compiler/kernels/projection.h"

// Any formula of row work.
KernelBuilder row_kernel;

// Each token's row of a table, through an epilogue. Tokens outside the dispatch's strips are left to another.
// It also does `spec->beside`, and zeroes `spec->size` bytes at `spec->output`, which saves a step two
// dispatches.
KernelBuilder gather_kernel;

// Its body, for the 16 columns from 16 * `unit` on of the table's row `index`.
void gather_unit(const Projection *table, Value token, Value index, Value unit);

// Moves the last live token's row of `spec->activation` to the first, where a program for one token finds it.
KernelBuilder last_row_kernel;
