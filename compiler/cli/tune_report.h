// Shows each batch of `ingotc tune` as a table on stderr, and keeps it as JSON.
#pragma once

#include "compiler/tune/batch.h"

// `batches` is a JSON array, which gains an object.
void report_batch(void *batches, const char *title, const Batch *batch, const Candidate *winner);
