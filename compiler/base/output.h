// Files that a command writes, other than packs.
#pragma once

#include "compiler/base/job.h"

#include <stdio.h>

// Fails if `path` cannot be written or is one of the job's inputs. Long commands ask before they start.
// `what` names the file for the message: "the target file".
bool output_check(Job *job, const char *what, const char *path, Error *error);

// Names the file and errno.
bool output_fail(const char *path, Error *error);

// The file appears whole or not at all, and only if the job's inputs have not changed.
bool output_write(Job *job, const char *path, const void *data, size_t size, Error *error);

// The same for a file too large to hold. The writer need not check its writes.
typedef bool OutputWriter(void *user, FILE *file, Error *error);
bool output_stream(Job *job, const char *path, OutputWriter *write, void *user, Error *error);

void output_safetensors_header(FILE *file, const json_t *header);

// `header` gives the tensors' places in `data`.
bool output_write_safetensors(Job *job, const char *path, const json_t *header, Bytes data, Error *error);
