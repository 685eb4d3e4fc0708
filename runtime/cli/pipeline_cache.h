// The kernels that the driver has compiled, kept in a file for each model. It only saves time, so a file that
// cannot be read or written is passed over.
#pragma once

#include "runtime/cli/pull/cache.h"

typedef struct {
  Path path; // empty if there is no folder for caches
  void *data;
  size_t size;
} PipelineFile;

// Free its data.
void pipeline_file_read(PipelineFile *file, const ingot_pack *pack, const ingot_model_options *options);
void pipeline_file_write(PipelineFile *file, const void *data, size_t size);
