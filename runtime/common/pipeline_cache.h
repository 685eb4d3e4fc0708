// The kernels that the driver has compiled, kept in a file for each model. It only saves time, so a file that
// cannot be read or written is passed over.
#pragma once

#include "ingot.h"

#include <limits.h>

typedef struct {
  char path[PATH_MAX]; // empty if there is no folder for caches
  void *data;
} PipelineFile;

// Gives the options what the file holds. Free its data after the load.
void pipeline_file_read(PipelineFile *file, const ingot_pack_info *pack, ingot_model_options *options);

// It fits the options' `save_pipelines`, if their `user` is the file.
void pipeline_file_write(void *file, const void *data, size_t size);
